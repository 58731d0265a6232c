"""From files and other libraries' graphs to the one graph type. Nothing here knows a model."""
