"""The figures that a law has employers publish."""

LEAST_PUBLISHED = 5
"""The people that a category needs before its outcome or pay can be published without giving theirs away."""
TRIGGER = 0.05
"""The pay gap in a category of workers, either way, from which Article 10(1)(a) of Directive 2023/970 is met."""
