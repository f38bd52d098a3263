"""What a column means: its role, its values, its groups and its outcomes."""
