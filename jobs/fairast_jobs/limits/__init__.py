"""The measures that a job watches, and the limits on their level and drift."""
