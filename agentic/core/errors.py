"""The one error type. It becomes OpenAI's envelope in the API, and a message everywhere else."""

from typing import Any


class ApiError(Exception):
    """`message` is shown to the caller, so it never holds a secret."""

    def __init__(
        self,
        message: str,
        *,
        status: int = 400,
        param: str | None = None,
        code: str | None = None,
        retry: bool = True,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.param = param
        self.code = code
        self.retry = retry

    def envelope(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        if self.status == 429:
            kind = "rate_limit_error"
        error = {"message": self.message, "type": kind, "param": self.param, "code": self.code}
        return {"error": error}

    def headers(self) -> dict[str, str]:
        headers = {} if self.retry else {"x-should-retry": "false"}
        if self.status in (429, 503):
            headers["Retry-After"] = "1"
        if self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        return headers


def not_found(noun: str, object_id: str, *, param: str | None = None) -> ApiError:
    return ApiError(
        f"No {noun} found with ID {object_id[:100]!r}.", status=404, param=param, code="not_found"
    )
