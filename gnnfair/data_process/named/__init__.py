"""The field's benchmark graphs, by name."""
