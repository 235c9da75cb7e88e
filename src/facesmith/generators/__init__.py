"""Generators: one interface from w to an image."""
