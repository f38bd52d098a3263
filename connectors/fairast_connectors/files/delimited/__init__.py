"""CSV and TSV files, as people and spreadsheets save them."""
