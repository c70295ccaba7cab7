"""From pairs to the alarm."""
