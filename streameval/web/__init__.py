"""The daemon's HTTP side. All of it is read-only."""
