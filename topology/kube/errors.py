"""What can go wrong with a request. Every message is safe to show, log and store."""

import re
from typing import Any

MAX_MESSAGE = 600


class KubeError(Exception):
    """`status` is the HTTP status, or 0 where the server gave none."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.message = message
        self.status = status

    @property
    def webhook(self) -> str:
        """The sort of webhook that the API server could not call, if that is the cause."""
        return failing_webhook(self.message)


class Unreachable(KubeError):
    """A read got no answer, or a write was never sent."""


class TimedOut(Unreachable):
    """The connection stopped responding at an unknown time."""


class ReplyLost(KubeError):
    """A write was sent and may have been applied. Read the object to find out."""


class Unauthorized(KubeError):
    """We have no credentials, or the server refused them."""


class Forbidden(KubeError):
    pass


class NotFound(KubeError):
    pass


class NotInstalled(NotFound):
    """The server does not serve this kind at all."""


class Conflict(KubeError):
    """A precondition failed, or the object already exists."""


class Gone(KubeError):
    """The resource version is no longer, or not yet, known to the server. List again."""


class Invalid(KubeError):
    pass


class Throttled(KubeError):
    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message, 429)
        self.retry_after = retry_after


_BY_STATUS: dict[int, type[KubeError]] = {
    400: Invalid,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Gone,
    415: Invalid,
    422: Invalid,
}


def failing_webhook(message: str) -> str:
    """Returns admission, conversion or nothing. A webhook that answers with a denial is not failing."""
    if "denied the request" in message:
        return ""
    if "conversion webhook for " in message:
        return "conversion"
    return "admission" if re.search("failed calling (admission )?webhook", message) else ""


def explain_webhook(kind: str, error: KubeError) -> str:
    return f"The {error.webhook} webhook for {kind} objects fails: {error.message}"


def from_status(code: int, body: Any, retry_after: str = "") -> KubeError:
    """The error for an HTTP status and its decoded body. Only a Kubernetes Status is ever quoted."""
    text = body.get("message") if isinstance(body, dict) and body.get("kind") == "Status" else None
    message = scrub(text) if isinstance(text, str) and text else f"The server answered HTTP {code}."
    if failing_webhook(message):
        # A cache that cannot be filled answers 429, but retrying will not help.
        return KubeError(message, code)
    if code == 429:
        seconds = int(retry_after) if retry_after.isdecimal() and len(retry_after) < 6 else 0
        return Throttled(f"The API server is limiting our requests: {message}", retry_after=seconds)
    if code == 504 and "Too large resource version" in message:
        return Gone(message, code)
    return _BY_STATUS.get(code, KubeError)(message, code)


_STRING = r'"(?:[^"\\]|\\.)*+(?:"|$)'
_QUOTED_VALUE = re.compile(rf"((?:Invalid|Unsupported|Duplicate) value: ){_STRING}")
_PIECE = re.compile(rf'{_STRING}|[{{}}]|[^"{{}}]+')
_NAME = re.compile(r'"[\w.:/@\[\]*-]{0,253}"')
_CREDENTIAL = re.compile(
    r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b|\beyJ[\w-]{8,}[\w.-]*|k8s-aws-v1\.[\w-]+|(?<=[Bb]earer )[\w.~+/=-]{16,}"
)
_HIDDEN = "[hidden]"


def scrub(text: str) -> str:
    """Keep the field names and reasons of an API error, and drop the values that it quotes.

    A refusal can quote the whole object, join tokens and files included, as JSON, as a Go
    structure, or as a diff on the following lines.
    """
    line = _QUOTED_VALUE.sub(rf"\1{_HIDDEN}", text.strip().partition("\n")[0])
    kept, depth = [], 0
    for piece in _PIECE.findall(line):
        if piece == "{":
            if not depth:
                kept.append(_HIDDEN)
            depth += 1
        elif piece == "}":
            depth = max(depth - 1, 0)
        elif not depth:
            kept.append(_HIDDEN if piece.startswith('"') and not _NAME.fullmatch(piece) else piece)
    return shorten(hide_credentials("".join(kept)))


def hide_credentials(text: str) -> str:
    return _CREDENTIAL.sub(_HIDDEN, text)


def shorten(text: str) -> str:
    return text if len(text) <= MAX_MESSAGE else text[: MAX_MESSAGE - 1] + "…"
