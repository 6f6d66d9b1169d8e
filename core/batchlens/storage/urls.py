"""URLs as paths, so that a corpus has one kind of name wherever it is stored."""

import os
import re
from pathlib import Path, PosixPath

SCHEMES = ("https", "http", "s3", "hf")
# pathlib turns two slashes into one, so a URL that has been a plain Path still counts.
_START = re.compile(rf"(?:{'|'.join(SCHEMES)}):/|[a-z][a-z0-9+]*://", re.IGNORECASE)
_USER = re.compile(r"(\b[a-z][a-z0-9+]*://?)[^/\s]*@", re.IGNORECASE)
_QUERY = re.compile(r"(\b[a-z][a-z0-9+]*://?[^\s?]*)\?\S*", re.IGNORECASE)


class Url(PosixPath):
    """A path that keeps the two slashes after its scheme, and has no working directory."""

    def __str__(self) -> str:
        scheme, _, rest = super().__str__().partition(":/")
        if not rest:  # A part of the URL, such as its name.
            return scheme
        return f"{scheme}://{rest}"

    @property
    def scheme(self) -> str:
        return self.parts[0].removesuffix(":").lower()

    def absolute(self) -> "Url":
        return self

    def resolve(self, strict: bool = False) -> "Url":
        return self


def is_url(path: str | os.PathLike[str]) -> bool:
    return bool(_START.match(os.fspath(path)))


def as_path(path: str | os.PathLike[str]) -> Path:
    """Return a Url for a URL, and a plain Path for anything else."""
    if is_url(path):
        return Url(path)
    return Path(path)


def without_secrets(text: str) -> str:
    """Return the text with the password and the query of each URL in it hidden."""
    if ":/" not in text:
        return text
    return _QUERY.sub(r"\1?...", _USER.sub(r"\1...@", text))
