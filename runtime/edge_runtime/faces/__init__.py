"""Finding faces, and framing them for a classifier."""
