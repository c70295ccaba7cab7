"""From records to pairs: what is let in, stored, picked, joined and let go."""
