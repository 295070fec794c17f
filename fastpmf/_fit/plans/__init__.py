"""From a request to a plan, and the one way to run a plan."""
