"""The plain models that keep a comparison honest."""
