"""Column summaries and base rates."""
