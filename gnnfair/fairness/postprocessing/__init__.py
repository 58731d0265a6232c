"""Turning any model's scores into decisions that treat the groups alike."""
