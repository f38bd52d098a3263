"""Like-for-like gaps: a regression on the control columns for each table of an audit."""
