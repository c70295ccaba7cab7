"""The command line, and a module for the work of each command."""
