"""Arrays in, numbers out: rates, gaps, intervals, tests and the verdict rules."""
