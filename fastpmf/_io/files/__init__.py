"""Reading and writing files: tables as people have them, and our own archives."""
