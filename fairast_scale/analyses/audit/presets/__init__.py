"""The figures that a law has employers publish."""
