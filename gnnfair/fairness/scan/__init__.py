"""The multi-dimensional subset scan for bias (Zhang and Neill, 2016)."""
