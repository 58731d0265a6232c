"""Whole jobs, which the command line and `import gnnfair` both offer."""
