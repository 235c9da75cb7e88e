"""Judges, measures and reports."""
