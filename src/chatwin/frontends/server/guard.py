"""Who may ask.

Any web page can make a browser send requests to loopback. The browser then names the page in
`Origin`; or, if the page's domain has been rebound to a loopback address, that domain in `Host`.
"""

import hmac
import re
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from chatwin.frontends.server.refusal import Refusal


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, api_key: str | None, *, is_local: bool) -> None:
        """Unless it `is_local`, the server has names that it cannot know, and relies on the key."""
        self._app, self._api_key, self._is_local = app, api_key, is_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope), scope["path"])
        await (refusal.response() if refusal else self._app)(scope, receive, send)

    def _refusal(self, headers: Headers, path: str) -> Refusal | None:
        host = headers.get("host", "")
        if self._is_local and not is_loopback(re.sub(r":\d+\Z", "", host).strip("[]")):
            return Refusal(403, "foreign_host", "Ask for this server as 127.0.0.1 or localhost.")
        if any(origin != f"http://{host}" for origin in headers.getlist("origin")):
            return Refusal(403, "foreign_origin", "Web pages may not use this server.")
        if self._api_key and path != "/health":
            scheme, _, key = headers.get("authorization", "").partition(" ")
            expected = self._api_key.encode(errors="surrogateescape")
            is_right = hmac.compare_digest(key.encode("latin-1"), expected)
            if not (is_right and scheme.lower() == "bearer"):
                return Refusal(
                    401,
                    "invalid_api_key",
                    "The API key is missing or wrong. Send the one that `chatwin serve` was given.",
                )
        return None
