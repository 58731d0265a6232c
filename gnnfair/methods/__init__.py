"""Ways to train a fairer model, one class a file. `method.Method` is the contract."""
