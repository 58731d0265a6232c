"""Spreading jobs over cores, GPUs or a Ray cluster, whatever the jobs do."""
