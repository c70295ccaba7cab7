"""The daemon with a broker and a market of its own, to try with nothing else installed."""
