"""Training of the compositor."""
