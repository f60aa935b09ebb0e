"""Failed requests to the API server."""

import asyncio
from collections.abc import Awaitable, Iterable

import msgspec


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class _Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details | None = None


class ApiError(Exception):
    """`status` is the HTTP status, or 0 if no answer came. `causes` maps each stated reason to its message."""

    def __init__(self, status: int, message: str, causes: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.causes = causes or {}

    @property
    def may_have_acted(self) -> bool:
        return self.status == 0 or self.status >= 500

    @property
    def in_terminating_namespace(self) -> bool:
        """Whether a creation was refused because its namespace is being deleted."""
        return "NamespaceTerminating" in self.causes


class Forbidden(ApiError):
    pass


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    pass


class Expired(ApiError):
    """The resource version or continuation is too old: list again."""


_BY_STATUS = {403: Forbidden, 404: NotFound, 409: Conflict, 410: Expired}


def api_error(body: bytes, http_status: int = 0) -> ApiError:
    try:
        status = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:  # from a proxy, or for a path that is not served
        status = _Status()
    code = http_status or status.code
    causes = {cause.reason: cause.message for cause in status.details.causes} if status.details else {}
    return _BY_STATUS.get(code, ApiError)(code, status.message or f"the API server answered {code}", causes)


async def gather_all(requests: Iterable[Awaitable[object]]) -> None:
    """Let every request end before raising, and raise first an error that leaves doubt."""
    errors = [
        result
        for result in await asyncio.gather(*requests, return_exceptions=True)
        if isinstance(result, BaseException)
    ]
    if errors:
        raise max(errors, key=lambda error: not isinstance(error, ApiError) or error.may_have_acted)
