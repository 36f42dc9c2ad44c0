"""Writing a bundle's files, and publishing them."""
