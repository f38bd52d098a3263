"""Each analysis plans, aggregates, judges, and lays out its result."""
