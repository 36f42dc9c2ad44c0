"""Holding one set of answers to another. The export's gate and the check of a device both use this."""
