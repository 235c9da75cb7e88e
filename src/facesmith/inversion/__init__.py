"""Inversion: from an aligned face to its w."""
