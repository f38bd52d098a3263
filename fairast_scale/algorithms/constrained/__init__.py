"""The parts of constrained boosting: its multipliers, its losses, and the choice of its strength."""
