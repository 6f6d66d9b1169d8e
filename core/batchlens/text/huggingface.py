"""GPT-2's vocabulary and merges, `tokenizer.json`, and the folders that hold them."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from batchlens.common import limits
from batchlens.common.textfiles import read_json
from batchlens.errors import DataError
from batchlens.text.vocabulary import END_OF_TEXT, Vocabulary

CONFIGURATIONS = ("tokenizer_config.json", "special_tokens_map.json", "config.json")
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_UNPRINTABLE = sorted(set(range(256)) - set(_PRINTABLE))
_STAND_INS = {byte: chr(256 + place) for place, byte in enumerate(_UNPRINTABLE)}
BYTE_ALPHABET = {byte: chr(byte) for byte in _PRINTABLE} | _STAND_INS
"""GPT-2 spells each byte as one printable character."""
_FROM_ALPHABET = {ord(character): byte for byte, character in BYTE_ALPHABET.items()}
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")


def from_json(path: Path, content: Any) -> Vocabulary:
    """Read a `tokenizer.json`, or GPT-2's map of tokens to ids. Decoding needs no merges."""
    try:
        if isinstance(content.get("model"), dict):
            table = _tokenizer_table(content)
        else:
            table = _table(content, _byte_level)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} is neither a tokenizer.json nor a vocabulary: {error}") from error
    vocabulary = Vocabulary(str(path), table)
    return replace(vocabulary, eod_id=vocabulary.id_of(END_OF_TEXT))


def from_file(path: Path) -> Vocabulary:
    return from_json(path, read_json(path, limits.TOKENIZER_FILE_BYTES))


def configured(vocabulary: Vocabulary, folder: Path) -> Vocabulary:
    """Return the vocabulary with the special tokens that the folder's configuration names."""
    contents = [read_json(folder / name) for name in CONFIGURATIONS if (folder / name).is_file()]
    configurations = [content for content in contents if isinstance(content, dict)]
    vocabulary = _with_added_tokens(vocabulary, configurations)

    def special(role: str, by_number: bool = True) -> int | None:
        for configuration in configurations:
            token = configuration.get(f"{role}_token")
            token = token.get("content") if isinstance(token, dict) else token
            numbered = configuration.get(f"{role}_token_id") if by_number else None
            found = vocabulary.id_of(token) if isinstance(token, str) else numbered
            if isinstance(found, int):
                return found
        return None

    eos = special("eos")
    eod_id = vocabulary.eod_id if eos is None else eos
    others = map(special, ("unk", "sep", "cls", "mask"))
    return replace(
        vocabulary,
        eod_id=eod_id,
        bos_id=special("bos"),
        pad_id=special("pad", by_number=False),  # The model's pad_token_id is not the tokenizer's.
        other_special_ids=frozenset(number for number in others if number is not None),
    )


def _with_added_tokens(vocabulary: Vocabulary, configurations: list[dict[str, Any]]) -> Vocabulary:
    """Add the tokens that only the configuration lists, as it does beside a vocab.json."""
    table = list(vocabulary.table)
    for added in (configuration.get("added_tokens_decoder") for configuration in configurations):
        if isinstance(added, dict):
            for key, token in added.items():
                content = token.get("content") if isinstance(token, dict) else None
                if isinstance(content, str) and key.isdecimal() and float(key) < limits.VOCABULARY:
                    table += [None] * (int(key) + 1 - len(table))
                    table[int(key)] = table[int(key)] or _literal(content)
    return replace(vocabulary, table=table)


def compiled(definition: Mapping[str, Any]) -> Any:
    """Return a `tokenizers` object that encodes and decodes, on 0.x and 1.x alike."""
    import tokenizers

    if hasattr(tokenizers, "set_max_threads"):
        tokenizers.set_max_threads(1)
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(definition))
    if hasattr(tokenizer, "compile"):
        return tokenizer.compile()
    return tokenizer


def sentencepiece_bytes(piece: str) -> bytes:
    byte = _BYTE_PIECE.fullmatch(piece)
    if byte:
        return bytes.fromhex(byte[1])
    return _literal(piece.replace("\u2581", " "))


def _tokenizer_table(content: Any) -> list[bytes | None]:
    vocab = content["model"]["vocab"]
    ids = vocab if isinstance(vocab, dict) else {piece: i for i, (piece, _) in enumerate(vocab)}
    stages = [content.get("decoder"), content.get("pre_tokenizer")]
    machinery = json.dumps(stages, ensure_ascii=False)
    added = {token["content"]: token["id"] for token in content.get("added_tokens") or ()}
    if "ByteLevel" in machinery:
        return _table(ids, _byte_level, added)
    if "\u2581" in machinery or "Metaspace" in machinery:
        return _table(ids, sentencepiece_bytes, added)
    return _table(ids, _asking_the_library(content, ids), added)


def _asking_the_library(content: Any, ids: Mapping[str, int]) -> Callable[[str], bytes]:
    """Return a function that finds a token's text by decoding it after another token."""
    try:
        tokenizer = compiled(content)
    except Exception as error:  # The library raises plain Exception.
        raise ValueError(str(error)) from error
    lead = max(ids.values())
    skipped = len(tokenizer.decode([lead], skip_special_tokens=False))

    def after_the_lead(token: str) -> bytes:
        return _literal(tokenizer.decode([lead, ids[token]], skip_special_tokens=False)[skipped:])

    return after_the_lead


def _table(
    ids: Mapping[str, int], spell: Callable[[str], bytes], added: Mapping[str, int] | None = None
) -> list[bytes | None]:
    everything = [*ids.values(), *(added or {}).values()]
    if not everything or min(everything) < 0 or max(everything) >= limits.VOCABULARY:
        raise ValueError(f"it needs ids from 0 to {limits.VOCABULARY:,}")
    table: list[bytes | None] = [None] * (max(everything) + 1)
    for token, number in ids.items():
        table[number] = spell(token)
    for token, number in (added or {}).items():
        table[number] = _literal(token)
    return table


def _byte_level(token: str) -> bytes:
    try:
        return token.translate(_FROM_ALPHABET).encode("latin-1")
    except UnicodeEncodeError:  # Not in the alphabet, so it was added as plain text.
        return _literal(token)


def _literal(token: str) -> bytes:
    return token.encode(errors="replace")
