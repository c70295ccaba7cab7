"""The containers that the engine's state lies in."""
