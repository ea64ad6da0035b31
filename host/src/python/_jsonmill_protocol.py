"""What all answers to the host share. `protocol.rs` lists the requests, and what each answer holds."""

import json
import math
import sys
from collections.abc import Sequence
from typing import Any, Protocol

from jsonmill._api import Reject, Retry

# How the frames of our own modules, and of the import system, are named.
OUR_FILES = ("<_jsonmill", "<jsonmill", "<frozen")
# Far more than the host will wait. It keeps the number within the host's type.
MOST_SECONDS = 10**9


class Channel(Protocol):
    """See `start.py`."""

    def receive(self) -> list[bytes]: ...

    def send(self, parts: Sequence[bytes]) -> None: ...


class Mistake(Exception):
    """The plugin has broken a rule of ours. The message says all, so no traceback is shown."""


class WrongOption(Mistake):
    """The job gives this option a value that doesn't fit."""

    def __init__(self, option: str, message: str) -> None:
        super().__init__(message)
        self.option = option


class Stop(BaseException):
    """Raised in the main thread when the host gives up on the work, so that `finally` and `close` still run."""


def as_part(facts: object) -> bytes:
    """JSON that the host can read, even if a message holds half of a surrogate pair."""
    return json.dumps(facts, ensure_ascii=False).encode(errors="replace")


# The head of an answer that has nothing to report.
DONE = as_part({})


def explain(error: BaseException) -> str:
    """The traceback, without our own frames."""
    if isinstance(error, Mistake):
        return str(error)
    # Most runs never need it, and each import lengthens the start.
    import traceback

    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(OUR_FILES)]
    text = "".join(shown.format()).rstrip()
    if isinstance(error, ModuleNotFoundError):
        text += f" (in {sys.executable}; JSONMILL_PYTHON names another)"
    return text


def describe_fault(error: BaseException) -> dict[str, Any]:
    """As `Fault` in `protocol.rs`."""
    if isinstance(error, Retry):
        seconds = min(max(0, error.after_seconds), MOST_SECONDS)
        return {"message": str(error), "retry_after": math.ceil(seconds)}
    if isinstance(error, WrongOption):
        return {"message": str(error), "option": error.option}
    return {"message": explain(error)}


def describe_reject(reject: Reject) -> dict[str, str]:
    """As `Rejection` in `protocol.rs`."""
    return {"code": str(reject.code), "message": str(reject)}
