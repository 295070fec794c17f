"""What lies behind `Recommender`."""
