"""The one place that touches the network, and only when a user asks."""

import http.client
import threading
import urllib.request

from prereg.errors import BadInput, PreregError

SECONDS = 30.0
LARGEST = 1 << 20


def fetch(url: str, body: bytes | None = None, content_type: str = "") -> bytes:
    """A small reply, within a deadline for the whole exchange: a socket's own timeout restarts at each byte."""
    if not url.startswith(("http://", "https://")):
        raise BadInput(f"{url} is not a web address. Give one that starts with https:// or http://.")
    replies: list[bytes | Exception] = []

    def ask() -> None:
        try:
            request = urllib.request.Request(url, body, {"Content-Type": content_type} if body else {})
            with urllib.request.urlopen(request, timeout=SECONDS) as reply:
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
