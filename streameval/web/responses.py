"""Sending a body, compressed off the event loop where the client asks for that."""

import asyncio
import re

from aiohttp import web
from isal import isal_zlib

_ACCEPTS_GZIP = re.compile(r"(?:^|,)\s*gzip\s*(?:,|$|;\s*q=(?:1|0\.0*[1-9]))", re.IGNORECASE)


async def respond(
    request: web.Request, content_type: str, parts: list[bytes], headers: dict[str, str] | None = None
) -> web.StreamResponse:
    """The parts are sent one after another, since joining them would copy megabytes."""
    headers = {
        "Content-Type": content_type,
        "Vary": "Accept-Encoding",
        "X-Content-Type-Options": "nosniff",
        **(headers or {}),
    }
    if _ACCEPTS_GZIP.search(request.headers.get("Accept-Encoding", "")):
        headers["Content-Encoding"] = "gzip"
        parts = await asyncio.to_thread(_gzip, parts)
    response = web.StreamResponse(headers=headers)
    response.content_length = sum(map(len, parts))
    try:
        await response.prepare(request)
        for part in parts if request.method != "HEAD" else ():
            await response.write(part)
    except ConnectionError:
        response.force_close()  # a client that has gone is no error of ours
    return response


def _gzip(parts: list[bytes]) -> list[bytes]:
    compressor = isal_zlib.compressobj(level=1, wbits=31)
    return [*map(compressor.compress, parts), compressor.flush()]
