"""The forms that a variable's table may be held to."""
