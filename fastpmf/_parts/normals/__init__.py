"""Numbers that are normal in each class: alone, or jointly."""
