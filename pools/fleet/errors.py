"""What a service raises when it cannot do what was asked. The web layer gives each its HTTP status."""


class DomainError(Exception):
    """`message` is for the person who asked. `code` is for scripts, where the class says too little."""

    def __init__(self, message: str = "", code: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.code = code


class NotFoundError(DomainError):
    """It does not exist, or is outside the caller's scope. The two must look alike."""


class ForbiddenError(DomainError):
    """The caller may see it, but may not do this."""


class UnavailableError(DomainError):
    """There is no good data to answer from just now."""


class InputError(DomainError):
    """The request cannot be right as it stands. The message names the cause."""
