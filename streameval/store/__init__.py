"""The state folder, and each format in it."""
