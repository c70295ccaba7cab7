"""Prices and forecasts in, figures out. Nothing here does I/O, reads a clock or imports the rest of streameval."""
