"""Holding a bundle to the model that it was made from."""
