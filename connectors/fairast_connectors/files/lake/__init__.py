"""Table formats: folders of Parquet files in which a log says which files, and which of their rows, are the table."""
