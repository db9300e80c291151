"""Functions that return a Dataset."""
