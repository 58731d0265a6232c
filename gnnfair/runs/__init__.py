"""A run: its record, its files, and how they are safely written."""
