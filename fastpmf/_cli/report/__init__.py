"""A whole latent class study, and its page."""
