"""Scoring recorded data, from files or a history, for the `score` command and for Python."""
