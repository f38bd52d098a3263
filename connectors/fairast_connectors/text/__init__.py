"""What text spells: numbers, truth values and times, by one rule for every source."""
