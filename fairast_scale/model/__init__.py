"""Models that score a table: ours, with their file and their export, and those that users bring."""
