"""Training any model to be fairer. Nothing here reads a test label."""
