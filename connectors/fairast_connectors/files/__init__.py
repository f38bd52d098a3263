"""Read files and folders as tables."""
