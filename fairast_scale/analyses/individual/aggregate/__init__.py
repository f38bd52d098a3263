"""The passes over the blocks of points, which count pairs and find neighbours."""
