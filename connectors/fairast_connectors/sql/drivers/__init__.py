"""A `Session` for each driver: how it connects, names types, delivers Arrow and cancels."""
