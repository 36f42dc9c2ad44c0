"""From what users have to checked samples, and from samples to pixels."""
