"""Any input that a user may give, as rows to train on or as rows under a model's schema."""
