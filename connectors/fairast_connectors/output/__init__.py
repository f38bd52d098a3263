"""Write files and tables, whole or not at all."""
