"""Copies of finished runs in Neptune and MLflow. The run directory stays the record."""
