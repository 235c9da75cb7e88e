"""Photos: read and write, find and align a face, parse it, lay a change on it. Knows no editor."""
