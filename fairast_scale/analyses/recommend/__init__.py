"""The analyses that train: `recommend`, `compare` and `mitigate`."""
