"""Quicker ways than Paddle's own to run the same networks on a CPU."""
