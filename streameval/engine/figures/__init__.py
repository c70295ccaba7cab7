"""From pairs to figures."""
