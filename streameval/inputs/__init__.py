"""Messages and files, read into the engine's two frames."""
