"""The errors that users are meant to see."""


class InputError(ValueError):
    """A setting, file or request cannot be used. The message is one line with the cause and the fix."""


class LimitError(InputError):
    """Input is past a documented limit. It is counted under `reason`; `refused` counts samples."""

    def __init__(self, reason: str, message: str, refused: int = 0) -> None:
        super().__init__(message)
        self.reason, self.refused = reason, refused


class TooLargeError(LimitError):
    """A body is too large, as sent or once unpacked."""

    def __init__(self, message: str) -> None:
        super().__init__("body_size", message)


class MissingExtraError(ImportError):
    def __init__(self, task: str, extra: str) -> None:
        super().__init__(f"{task} needs the {extra} extra; in loadsel's folder, run pip install '.[{extra}]'")
