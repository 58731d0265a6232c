"""The models written straight from their equations, as the papers' code runs them."""
