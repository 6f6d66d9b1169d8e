"""The line in which Megatron Core's dataset builder prints its requests and its config."""

import re
from typing import NamedTuple

from batchlens.config.settings import STREAMS

_LINE = re.compile(
    r"Building (?:dataset splits with cls=(?P<old>\w+),|(?P<new>\w+) splits with) "
    r"sizes=[(\[](?P<sizes>[\w, ]{0,80})[)\]],? and config=\w+\((?P<fields>.*)"
)
# A string, a bracket, or the start of the next field.
_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*(?:'|$)|"(?:[^"\\]|\\.)*(?:"|$)|(?P<opens>[(\[{])|(?P<closes>[)\]}])"""
    r"|(?:^|, )(?P<name>[A-Za-z_]\w*)="
)


class BuilderLine(NamedTuple):
    dataset_class: str
    requests: dict[str, int]
    fields: dict[str, str]
    """Each as its `repr`. One that the line's end cuts is left out."""


def last_in(text: str) -> BuilderLine | None:
    """Of several, the last of the longest counts: another rank's output may cut a line."""
    found = list(map(_read, _LINE.finditer(text)))
    return max(reversed(found), key=lambda line: len(line.fields), default=None)


def _read(line: re.Match[str]) -> BuilderLine:
    sizes = zip(STREAMS, map(str.strip, line["sizes"].split(",")), strict=False)
    requests = {stream: int(size) for stream, size in sizes if size.isdecimal() and len(size) < 16}
    return BuilderLine(line["old"] or line["new"], requests, _fields(line["fields"]))


def _fields(text: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    name, start, depth = "", 0, 0
    for token in _TOKEN.finditer(text):
        depth += bool(token["opens"]) - bool(token["closes"])
        if depth < 0 or (token["name"] and not depth):
            if name:
                fields[name] = text[start : token.start()]
            if depth < 0:
                break
            name = token["name"]
            start = token.end()
    return fields
