"""What is published beside or inside a foreign model. Each module reads one library's format."""
