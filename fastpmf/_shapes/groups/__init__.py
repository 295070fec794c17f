"""Variables that have one joint distribution within each class."""
