"""URLs as paths, so that a corpus has one kind of name wherever it is stored."""

import os
import re
from pathlib import Path, PosixPath

SCHEMES = ("https", "http", "s3", "hf")
# pathlib turns two slashes into one, so a URL that has been a plain Path still counts.
_START = re.compile(rf"(?:{'|'.join(SCHEMES)}):/|[a-z][a-z0-9+]{{0,15}}://", re.IGNORECASE)
_USER = re.compile(r"://[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]{0,2048})\?[^\s=]*=[^\s'\"]*")
_HIDDEN_USER, _HIDDEN_QUERY = "://...@", "?..."


class Url(PosixPath):
    """A path that keeps the two slashes after its scheme, and never shows a secret."""

    index_copy: Path | None = None
    """For a corpus's prefix: where the run's trainer put the index that it downloaded."""

    def __str__(self) -> str:
        scheme, _, rest = super().__str__().partition(":/")
        if not rest:  # A part of the URL, such as its name.
            return scheme
        return without_secrets(f"{scheme}://{rest}")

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
    if isinstance(path, Url):
        return path
    if is_url(path):
        return Url(path)
    return Path(path)


def without_secrets(text: str) -> str:
    """Return the text with the password and the query of each URL in it hidden."""
    if "@" not in text and "?" not in text:
        return text
    return _QUERY.sub(rf"\1{_HIDDEN_QUERY}", _USER.sub(_HIDDEN_USER, text))


def had_secrets(text: str) -> bool:
    """Return whether a URL in the text holds a secret, or the mark where one was hidden."""
    shown = without_secrets(text)
    return _HIDDEN_USER in shown or _HIDDEN_QUERY in shown
