"""Functions from a Run to a Report. They touch no files and no MLflow."""
