"""The daemon's refusals. Each has an HTTP status, and a reason under which it is counted."""


class RefusalError(Exception):
    """The message is one line with the cause and the fix."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class UnavailableError(RefusalError):
    """Nothing was stored, and the same request may succeed later."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(503, reason, message)
