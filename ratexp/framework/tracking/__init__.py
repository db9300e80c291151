"""Mirroring run folders in MLflow. MLflow is slow to import, so that is done late."""
