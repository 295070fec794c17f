"""The forms that a variable's factor may be held to."""
