"""How the classes relate to variables that are not in the model."""
