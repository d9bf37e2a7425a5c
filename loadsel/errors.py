"""The one error that users are meant to see."""


class InputError(ValueError):
    """A setting, file or request cannot be used. The message is one line with the cause and the fix."""
