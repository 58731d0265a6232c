"""Spreading jobs over cores, GPUs or a Ray cluster. This package knows nothing of what the jobs do."""
