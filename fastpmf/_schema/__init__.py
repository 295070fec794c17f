"""What the variables are: names, labels and bins."""
