"""Files and frames: their format, their header, and which column is which field."""
