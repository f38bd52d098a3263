"""Tables and verdicts for decisions already made."""
