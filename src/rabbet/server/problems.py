"""How the server refuses a request. No response shows a traceback or a key."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.responses import Response

from rabbet.errors import RabbetError, Refused, StoreError
from rabbet.models import redact
from rabbet.server.bodies import json_response
from rabbet.store import RunHeld

logger = logging.getLogger("rabbet")


def try_later(status: int, message: str) -> HTTPException:
    """A refusal that has started nothing, so that the client may send the request again."""
    return HTTPException(status, message, {"Retry-After": "1", "X-Should-Retry": "true"})


def shutting_down() -> HTTPException:
    return try_later(503, "this server is shutting down: send the request again")


def as_problem(error: Exception) -> HTTPException:
    """An error as a client may see it. What is only the operator's business goes to the log."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, Refused | RunHeld):
        return HTTPException(409, str(error))
    traceback = None if isinstance(error, RabbetError) else error
    logger.error("a request failed: %s", redact(str(error)), exc_info=traceback)
    if isinstance(error, StoreError):
        return HTTPException(503, "the server cannot use its store; its log says why")
    return HTTPException(500, "the server failed; its log says why")


def problem_response(error: Exception) -> Response:
    problem = as_problem(error)
    # OpenAI's clients would otherwise repeat a 409 or a 500, and with it the agent's tools.
    headers: Mapping[str, str] = {"X-Should-Retry": "false", **(problem.headers or {})}
    kind = HTTPStatus(problem.status_code).name.lower()
    body = {"error": {"message": redact(str(problem.detail)), "type": kind}}
    return json_response(body, problem.status_code, headers)
