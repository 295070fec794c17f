"""Multiple imputation, and Rubin's rules."""
