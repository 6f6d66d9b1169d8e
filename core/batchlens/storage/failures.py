"""Wording what went wrong with a request.

obstore's own text never reaches the user: it quotes addresses, which may be signed, and bodies.
It has few classes of error, so the cause has to be read from that text.
"""

import asyncio
import re
from dataclasses import dataclass

from obstore.exceptions import InvalidPathError, NotFoundError

from batchlens.errors import NoAnswer, NoSuchFile, ServerError
from batchlens.storage.servers import Server

ANSWER_SECONDS = 5.0
_STATUS = re.compile(r"status code: (\d{3})|status: (\d{3})")
_ADDRESS = re.compile(r"https?://\S+")
_WRONG_RANGE = re.compile(r"Requested \d+\.\.\d+, got|Content-Range|UnexpectedRange")


class CutShort(Exception):
    """A body had another length than its range."""


class TooLarge(Exception):
    """A file that was asked for whole is far larger than such a file can be."""


@dataclass(frozen=True)
class Failure:
    cause: str
    error: type[ServerError] = ServerError
    may_pass: bool = False
    """Whether the same request may work in a moment."""
    slow_down: bool = False
    is_of_method: bool = False
    """Whether a HEAD may work where a GET of a range did not, or the other way round."""


def failure_of(error: Exception, server: Server) -> Failure:
    text = _ADDRESS.sub("", str(error))  # A file's name may hold any of the words below.
    status = _STATUS.search(text)
    if status:
        return _of_status(int(status[1] or status[2]), server)
    if isinstance(error, FileNotFoundError | NotFoundError):
        return _of_status(404, server)
    if isinstance(error, asyncio.TimeoutError) or "timed out" in text.lower():
        return Failure(f"the server gave no answer in {ANSWER_SECONDS:g} s", NoAnswer, True)
    if isinstance(error, TooLarge):
        return Failure("it is far too large for a file of its kind")
    if isinstance(error, InvalidPathError | ValueError):
        return Failure("that is not a valid name for a file on a server")
    if "non-partial" in text or "RangeNotSupported" in text:
        cause = "the server ignores ranges, and sends the whole file. Download it instead"
        return Failure(cause, is_of_method=True)
    if _WRONG_RANGE.search(text):
        return Failure("the server sent other bytes than the range that was asked for")
    if "Content-Length" in text:
        return Failure("the server does not say how large the file is", is_of_method=True)
    if "redirect" in text.lower():
        return Failure("the server's redirects lead nowhere. For S3, check AWS_REGION")
    if "certificate" in text.lower():
        return Failure("the server's certificate is not trusted. SSL_CERT_FILE can name its issuer")
    if "dns error" in text:
        return Failure("the server's name was not found. Is this machine online?", NoAnswer)
    if "Connect" in text and "ConnectionReset" not in text:
        return Failure("cannot connect to the server", NoAnswer)
    if isinstance(error, CutShort) or "body" in text.lower():
        return Failure("the server's answer was cut short, again and again", may_pass=True)
    return Failure("the connection failed before the server answered", NoAnswer, True)


def _of_status(status: int, server: Server) -> Failure:
    if status in (404, 410):
        return Failure(f"the server has no such file ({status})", NoSuchFile)
    if status in (401, 403):
        cause = f"the server refused access ({status}). {server.how_to_sign_in}"
        return Failure(cause, is_of_method=status == 403)  # An address may be signed for GET only.
    if status == 416:
        return Failure(
            "the file is shorter than it was, or than it should be (416)", is_of_method=True
        )
    if status == 429:
        cause = "the server says that there were too many requests (429). Try again in 5 minutes"
        return Failure(cause, may_pass=True, slow_down=True)
    if (status >= 500 and status != 501) or status == 408:
        return Failure(f"the server is failing ({status}). Try again later", NoAnswer, True)
    return Failure(f"the server rejected the request ({status})", is_of_method=True)
