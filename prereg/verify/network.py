"""The one place that touches the network, and only when a user asks."""

import http.client
import threading
import urllib.request
from typing import Any

from prereg.errors import BadInput, PreregError

SECONDS = 30.0
LARGEST = 1 << 20
USER_AGENT = "prereg-verifier"  # some servers turn away urllib's own
_SCHEMES = ("http://", "https://")


class _SameRequest(urllib.request.HTTPRedirectHandler):
    """Repeats a request at its new address. urllib would drop a POST's body, or refuse to follow."""

    def redirect_request(
        self, req: urllib.request.Request, fp: Any, code: int, msg: str, headers: Any, newurl: str
    ) -> urllib.request.Request | None:
        if not newurl.startswith(_SCHEMES):
            return None
        body = None if code == http.HTTPStatus.SEE_OTHER else req.data  # there the answer waits to be fetched
        return _request(newurl, body, req.get_header("Content-type", ""))


def _request(url: str, body: Any, content_type: str) -> urllib.request.Request:
    headers = {"User-Agent": USER_AGENT} | ({"Content-Type": content_type} if body else {})
    return urllib.request.Request(url, body, headers)


def fetch(url: str, body: bytes | None = None, content_type: str = "") -> bytes:
    """A small reply, within a deadline for the whole exchange: a socket's own timeout restarts at each byte."""
    if not url.startswith(_SCHEMES):
        raise BadInput(f"{url} is not a web address. Give one that starts with https:// or http://.")
    replies: list[bytes | Exception] = []

    def ask() -> None:
        try:
            opener = urllib.request.build_opener(_SameRequest)
            with opener.open(_request(url, body, content_type), timeout=SECONDS) as reply:
                replies.append(reply.read(LARGEST + 1))
        except (OSError, ValueError, http.client.HTTPException) as error:
            replies.append(error)

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(SECONDS)
    match replies:
        case [bytes(content)] if len(content) <= LARGEST:
            return content
        case [bytes()]:
            cause = "sent over 1 MB"
        case [Exception() as error]:
            cause = f"failed ({error})"
        case _:
            cause = f"did not answer within {SECONDS:g} seconds"
    raise PreregError(f"{url} {cause}. Nothing was changed; try again, or try another address.")
