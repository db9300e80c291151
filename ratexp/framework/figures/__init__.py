"""The look of all figures, and those that every run and every sweep has."""
