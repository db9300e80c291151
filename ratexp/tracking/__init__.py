"""Mirroring run folders in MLflow. No other package imports it, and this one does so late."""
