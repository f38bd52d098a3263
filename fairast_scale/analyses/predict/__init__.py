"""Write a model's decisions for a whole table."""
