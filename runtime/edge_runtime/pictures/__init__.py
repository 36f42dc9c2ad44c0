"""From files and arrays to upright sRGB pixels, and back to annotated pictures."""
