"""Reduce a table to what an analysis needs: counts, moments, quantiles, distinct values and samples."""
