"""The summary of its configuration that Megatron-Bridge prints from release 0.3."""

import re

HEADING = "Configuration Summary (Non-Default Values vs Megatron Core)"
_OTHERS = "Other Configuration Values:"
_LINE = re.compile(
    r"\[(?P<section>[a-z_]+)\](?::| Non-default values .*:) *$"
    r"|  (?P<key>[A-Za-z_]\w*): (?P<value>.*)"
    r"|(?P<end>={20,}) *$",
    re.MULTILINE,
)
_DEFAULT = "  (Mcore default: "


def keys_in(text: str) -> dict[str, str]:
    """Return each `section.key` of the last whole summary, with its value's `repr`."""
    _, heading, block = text.rpartition(HEADING)
    others = block.find(_OTHERS) if heading else -1
    keys: dict[str, str] = {}
    section = ""
    for line in _LINE.finditer(block) if others >= 0 else ():
        if line["end"] and line.start() > others:
            return keys
        section = line["section"] or section
        if line["key"]:
            keys.setdefault(
                f"{section}.{line['key']}", line["value"].partition(_DEFAULT)[0].strip()
            )
    return {}
