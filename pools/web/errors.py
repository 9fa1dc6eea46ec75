"""The HTTP status of each domain error, and the JSON form of an error."""

from django.http import JsonResponse

from pools.fleet.errors import (
    AnswerError,
    ConflictError,
    DomainError,
    ForbiddenError,
    NotFoundError,
    NotStoredError,
    UnavailableError,
    UnreachableError,
)

_STATUSES = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    AnswerError: 422,
    UnreachableError: 502,
    UnavailableError: 503,
    NotStoredError: 503,
}


def status_of(error: DomainError, *, api: bool = False) -> int:
    bad_input = 422 if api else 400
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), bad_input)


def json_error(status: int, code: str, message: str) -> JsonResponse:
    return JsonResponse({"error": {"code": code, "message": message}}, status=status)
