"""Errors, in the shape that OpenAI's clients expect."""

import logging
from typing import Any

from starlette.responses import JSONResponse

from chatwin import ChatwinError, UsageError, WindowFull
from chatwin.advice import worded

log = logging.getLogger(__name__)


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        self.status, self.code, self.message, self.param = status, code, message, param

    @classmethod
    def of(cls, error: ChatwinError) -> Refusal:
        if isinstance(error, WindowFull):
            # Some clients know an overflow only by these words.
            message = f"This model's maximum context length is {error.ctx} tokens. " + error.advice
            return cls(400, "context_length_exceeded", worded(message, "http"), "messages")
        message = worded(error.message, "http")
        if isinstance(error, UsageError):
            return cls(400, "invalid_request", message)
        return cls(500, "model_failed", message)

    def body(self) -> dict[str, Any]:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        error = {"message": self.message, "type": kind, "param": self.param, "code": self.code}
        return {"error": error}

    def response(self) -> JSONResponse:
        log.info(f"{self.status} {self.code}")  # the message may quote the request
        return JSONResponse(self.body(), self.status)
