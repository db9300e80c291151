"""The figures of the built-in analyses."""
