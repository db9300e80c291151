"""The path by which the MLflow models of saved explainers name their loader. It belongs to `ratexp.rules`."""
