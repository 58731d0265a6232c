"""Searching a model's settings, or a tree's prunings, for the best trade-offs of error and unfairness."""
