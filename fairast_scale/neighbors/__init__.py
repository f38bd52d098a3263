"""The k-d tree and its kernels."""
