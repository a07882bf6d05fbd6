"""Requests to a homeserver, with the retries that the client-server specification asks for.

They use `AsyncClient.send`. nio's own methods ignore `Retry-After`, retry without limit, and
address one recipient in each request.
"""

import asyncio
import ipaddress
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
import msgspec
from nio import AsyncClient

from commonfinder.plugin import InvalidInputError, NetworkError

_API_PREFIX = "/_matrix/client/v3"
_TIMEOUT_SECONDS = 20
_MAX_ATTEMPTS = 3
_RETRY_SECONDS = 0.5
_MAX_INLINE_WAIT_SECONDS = 10
"""A longer `Retry-After` is left to the caller, so that a command does not hang."""
_MAX_BACKOFF_SECONDS = 60


class MatrixError(NetworkError):
    """`status` is the HTTP status, or 0 if there was no response. `code` is the Matrix errcode."""

    def __init__(
        self, message: str, status: int = 0, code: str = "", retry_seconds: float = 0
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.retry_seconds = status, code, retry_seconds

    @property
    def is_transient(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


class _ErrorBody(msgspec.Struct):
    errcode: str = ""
    retry_after_ms: float = 0


def build_path(*segments: str, **query: str | int) -> str:
    path = "/".join((_API_PREFIX, *(quote(segment, safe="") for segment in segments)))
    return f"{path}?{urlencode(query)}" if query else path


def iterate_backoff() -> Iterator[float]:
    seconds = _RETRY_SECONDS
    while True:
        yield seconds
        seconds = min(2 * seconds, _MAX_BACKOFF_SECONDS)


async def send_request[Result](
    client: AsyncClient,
    method: str,
    path: str,
    result_type: type[Result],
    body: object = None,
    *,
    poll_seconds: float = 0,
) -> Result:
    """Raises `MatrixError`. A retry repeats `path`, and with it any transaction id."""
    delays = iterate_backoff()
    for _ in range(_MAX_ATTEMPTS - 1):
        try:
            return await _send_once(client, method, path, result_type, body, poll_seconds)
        except MatrixError as error:
            if not error.is_transient or error.retry_seconds > _MAX_INLINE_WAIT_SECONDS:
                raise
            await asyncio.sleep(max(error.retry_seconds, next(delays)))
    return await _send_once(client, method, path, result_type, body, poll_seconds)


async def _send_once[Result](
    client: AsyncClient,
    method: str,
    path: str,
    result_type: type[Result],
    body: Any,
    poll_seconds: float,
) -> Result:
    headers = {"Content-Type": "application/json", **(client.config.custom_headers or {})}
    if client.access_token:
        headers["Authorization"] = f"Bearer {client.access_token}"
    data = None if body is None else msgspec.json.encode(body)
    timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS + poll_seconds)
    try:
        async with await client.send(method, path, data, headers, timeout=timeout) as response:
            content = await response.read()
    except (aiohttp.ClientError, OSError) as error:
        cause = type(error).__name__
        raise MatrixError(f"cannot reach the homeserver {client.homeserver}: {cause}") from None
    if response.status != 200:
        raise _build_error(response.status, response.headers, content)
    return decode_response(content, result_type)


def decode_response[Result](content: bytes | str, result_type: type[Result]) -> Result:
    try:
        # msgspec's parser rejects a lone surrogate, which any user can put in a to-device message.
        return msgspec.convert(json.loads(content), result_type)
    except ValueError, RecursionError, msgspec.ValidationError:
        raise MatrixError("the homeserver's response is not valid Matrix JSON", 200) from None


def _build_error(status: int, headers: Mapping[str, str], content: bytes) -> MatrixError:
    body = _ErrorBody()
    with suppress(MatrixError):
        body = decode_response(content, _ErrorBody)
    retry_after = headers.get("Retry-After", "")
    seconds = int(retry_after) if retry_after.isdecimal() else body.retry_after_ms / 1000
    code = body.errcode if body.errcode.isidentifier() else ""
    message = f"the homeserver answered {status} {code}".rstrip()
    if code == "M_UNKNOWN_TOKEN":
        message = "the Matrix access token has expired or was revoked: log in again"
    elif seconds:
        message += f"; retry in {seconds:.0f} s"
    return MatrixError(message, status, code, seconds)


def validate_url(url: str) -> str:
    """Return the base URL of a homeserver. Without TLS, the password would travel in the clear."""
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        is_valid = parts.hostname and parts.port != 0 and not (parts.query or parts.username)
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable():
        raise InvalidInputError(f"homeserver must be a URL, got {url!r}")
    if parts.scheme != "https" and not (parts.scheme == "http" and _is_loopback(parts.hostname)):
        raise InvalidInputError(f"homeserver must use https, or http on loopback, got {url!r}")
    return parts.geturl().rstrip("/")


def _is_loopback(hostname: str | None) -> bool:
    try:
        return hostname == "localhost" or ipaddress.ip_address(hostname or "").is_loopback
    except ValueError:
        return False
