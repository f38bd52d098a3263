"""Splits, the two protocols, the race and the final test."""
