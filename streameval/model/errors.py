"""The error that users are meant to read."""


class UserError(ValueError):
    """A bad setting, file or state folder. The command prints it as one line and exits with status 2."""
