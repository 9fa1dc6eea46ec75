"""What a service raises when it cannot do what was asked. The web layer gives each its HTTP status."""


class DomainError(Exception):
    """`message` is for the person who asked. `code` is for scripts, where the class says too little."""

    def __init__(self, message: str = "", code: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.code = code


class NotFoundError(DomainError):
    """It does not exist, or is outside the caller's scope. The two must look alike."""


class UnavailableError(DomainError):
    """There is no good data to answer from just now."""


class InputError(DomainError):
    """The request cannot be right as it stands. The message names the cause."""


class RefusedError(DomainError):
    """The request was understood, and is turned down. The subclass says why."""


class ForbiddenError(RefusedError):
    """The caller may see it, but may not do this."""

    def __init__(self, message: str, code: str = "forbidden") -> None:
        super().__init__(message, code)


class ConflictError(RefusedError):
    """The target's present state does not allow it."""


class AnswerError(RefusedError):
    """An answer that goes with the request is missing or wrong, such as the reason or the typed name."""


class UnreachableError(RefusedError):
    """The management cluster does not answer."""


class NotStoredError(RefusedError):
    """It has to be stored before it is done, and the database cannot be written."""
