"""Send one HTTP request, patiently."""

import base64
import re
import socket
import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener, getproxies, proxy_bypass

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    stop_before_delay,
    wait_exponential,
)

from fairast_connectors.runtime.errors import InputError, RunError

ATTEMPTS = 4
TIMEOUT_SECONDS = 10
TOTAL_SECONDS = 60
LONGEST_WAIT_SECONDS = 30
REPLY_BYTES = 4096

_FAILURES = [*map(re.compile, (rb"HTTP error ([45]\d\d)", rb"message delivery failed", rb'"ok"\s*:\s*false'))]
"""Teams reports a failure in the first two ways, and Slack's API in the last."""
_backoff = wait_exponential(multiplier=0.5)


class _NoRedirects(HTTPRedirectHandler):
    """urllib would follow with a GET and no body, and call that a success."""

    def redirect_request(self, *_: Any) -> None:
        return None


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not (url.isascii() and url.isprintable()) or " " in url:
        raise InputError("Expected a URL that starts with https:// or http://, with a host and no spaces.")


def reach(url: str) -> None:
    """Open and close a connection to the URL's host, or to the proxy for it. No request is made."""
    parts = urlsplit(url)
    if (proxy := getproxies().get(parts.scheme)) and not proxy_bypass(str(parts.hostname)):
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    address = (parts.hostname, parts.port or {"https": 443}.get(parts.scheme, 80))
    try:
        socket.create_connection(address, TIMEOUT_SECONDS).close()
    except OSError as error:
        raise RunError(f"Cannot connect to {address[0]}:{address[1]} ({error}).") from None


def send(url: str, method: str, body: bytes, headers: Mapping[str, str]) -> None:
    """Retry what may pass, and raise `RunError` in the end. The error leaves out the URL, which may be a secret."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl(), body, dict(headers), method=method)
    if login:
        request.add_header("Authorization", "Basic " + base64.b64encode(unquote(login).encode()).decode())
    stop = stop_after_attempt(ATTEMPTS) | stop_before_delay(TOTAL_SECONDS - TIMEOUT_SECONDS)
    patiently = Retrying(stop=stop, wait=_wait, retry=retry_if_exception(_passing), reraise=True)
    try:
        patiently(_attempt, request, body)
    except (OSError, HTTPException, UnicodeError) as error:
        cause = f"HTTP {error.code}" if isinstance(error, HTTPError) else getattr(error, "reason", error)
        raise RunError(f"{host}: {cause}, on attempt {patiently.statistics['attempt_number']}") from None


def _attempt(request: Request, body: bytes) -> None:
    """Limit the whole exchange. A socket's own timeout starts afresh with every byte that trickles in."""
    ended: Future[None] = Future()

    def exchange() -> None:
        try:
            with build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS) as reply:
                if status := _hidden_failure(reply.read(REPLY_BYTES), body):
                    raise HTTPError(request.full_url, status, "", reply.headers, None)
            ended.set_result(None)
        except Exception as error:
            ended.set_exception(error)

    threading.Thread(target=exchange, daemon=True).start()
    if not wait([ended], TIMEOUT_SECONDS).done:
        raise TimeoutError(f"no complete answer within {TIMEOUT_SECONDS:g} s")
    ended.result()


def _hidden_failure(reply: bytes, sent: bytes) -> int | None:
    """Return the status that a reply of 200 admits to in its body. A receiver may also echo what it was sent."""
    for pattern in _FAILURES:
        if (found := pattern.search(reply)) and found[0] not in sent:
            return int(found[1]) if pattern.groups else HTTPStatus.BAD_GATEWAY
    return None


def _passing(error: BaseException) -> bool:
    if isinstance(error, HTTPError):
        return error.code in (408, 429) or error.code >= 500
    return isinstance(error, OSError | HTTPException)


def _wait(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.headers.get("Retry-After", "") if isinstance(error, HTTPError) else ""
    return min(int(asked), LONGEST_WAIT_SECONDS) if asked.isdecimal() else _backoff(state)
