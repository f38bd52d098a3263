"""Split each group's gap in mean raw score among the columns that cause it."""
