"""DeepSpeed's config, which matters only if it turns curriculum learning on."""

import json
import re

from batchlens.common.progress import note
from batchlens.trainers import unmodelled

_STRING = r'"(?:\\.|[^"\\\n])*"'
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|(?:#|//).*")
_TOKEN = re.compile(_STRING + r'|(?:\$\{\w+\}|\{\{[\w ]+\}\}|[^\s,:\[\]{}"])+')
_VALUE = re.compile(r'".*"|true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?')


def check(text: str, where: str) -> None:
    """Refuse curriculum learning, also in a template whose blanks are not all filled in."""
    if "curriculum_learning" not in text:
        return
    match _parsed(text):
        case {"curriculum_learning": {"enabled": enabled}} if enabled:
            raise unmodelled.curriculum_learning(where)
        case None | {"curriculum_learning": {"enabled": None}}:
            note(f"Cannot tell whether {where} turns curriculum learning on. Taken as off")


def _parsed(text: str) -> object:
    """DeepSpeed allows comments and trailing commas. A template's blanks become None."""

    def valid(token: re.Match[str]) -> str:
        return token[0] if _VALUE.fullmatch(token[0]) else "null"

    text = _STRING_OR_COMMENT.sub(r"\1", text)
    repaired = re.sub(r",(?=\s*[]}])", "", _TOKEN.sub(valid, text[text.find("{") :]))
    try:
        return json.JSONDecoder().raw_decode(repaired)[0]
    except (ValueError, RecursionError):
        return None
