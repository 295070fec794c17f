"""Users' frames and arrays: encoded on the way in, and filled on the way out."""
