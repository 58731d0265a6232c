"""From raw logs and users' own tables to a graph."""
