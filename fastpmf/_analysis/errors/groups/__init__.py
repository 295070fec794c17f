"""The derivatives of groups, whose rows' scores are no look-ups."""
