"""SentencePiece, tiktoken, and the tokenizers that need no file."""

import base64
import hashlib
import os
import re
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from batchlens.common import limits
from batchlens.common.textfiles import read_text
from batchlens.errors import DataError
from batchlens.text import hub
from batchlens.text.huggingface import sentencepiece_bytes
from batchlens.text.vocabulary import Vocabulary

RANK_LINE = re.compile(r"([A-Za-z0-9+/]+={0,2}) ([0-9]{1,9})[ \t]*\r?$", re.MULTILINE)
"""A line of Llama 3's tokenizer.model: a token's bytes in base64, and its rank."""
_LLAMA3_SPECIALS = 256


def sentencepiece(path: Path) -> tuple[Vocabulary, int]:
    """Return the vocabulary, with end-of-sentence as its EOD, and its id for unknown pieces."""
    try:
        from sentencepiece import SentencePieceProcessor
    except ImportError:
        raise DataError(
            f"reading {path} as a SentencePiece model needs: pip install sentencepiece"
        ) from None
    try:
        model = SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError) as error:
        cause = "is not a SentencePiece model" if path.exists() else "does not exist"
        raise DataError(f"{path} {cause}") from error
    table = [sentencepiece_bytes(model.id_to_piece(i)) for i in range(model.get_piece_size())]
    roles = model.eos_id(), model.bos_id(), model.pad_id()
    eos, bos, pad = (number if number >= 0 else None for number in roles)
    return Vocabulary(str(path), table, eos, bos, pad), model.unk_id()


def llama3_ranks(path: Path) -> Vocabulary:
    """Read a rank file. Only the first two special tokens have one name in every model."""
    lines = read_text(path, limits.TOKENIZER_FILE_BYTES).splitlines()
    lines = list(filter(None, map(str.strip, lines)))
    ranked: dict[int, bytes] = {}
    for line in lines:
        match = RANK_LINE.fullmatch(line)
        if not match or len(match[1]) % 4:
            raise DataError(
                f"{path} is not a Llama 3 rank file: each line must be base64 and a rank"
            )
        ranked[int(match[2])] = base64.b64decode(match[1])
    count = len(lines)
    if not count or ranked.keys() != set(range(count)):
        raise DataError(f"{path} is not a Llama 3 rank file: its ranks must count up from 0")
    unnamed = (f"<|special_{count + n}|>" for n in range(2, _LLAMA3_SPECIALS))
    specials = map(str.encode, ("<|begin_of_text|>", "<|end_of_text|>", *unnamed))
    table = [*(ranked[rank] for rank in range(count)), *specials]
    return Vocabulary(str(path), table, eod_id=count + 1, bos_id=count)


def megatron_tiktoken(
    path: Path, ranks: Any, size: int, special_count: int, specials: Sequence[str]
) -> Vocabulary:
    names = [*specials, *(f"<SPECIAL_{i}>" for i in range(len(specials), special_count))]
    try:
        ranked = [base64.b64decode(entry["token_bytes"]) for entry in ranks[: size - special_count]]
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} is not a list of tiktoken ranks: {error!r}") from error
    roles = "</s>", "<s>", "<pad>"
    eos, bos, pad = (names.index(name) if name in names else None for name in roles)
    return Vocabulary(str(path), [*map(str.encode, names), *ranked], eos, bos, pad)


def _is_in_tiktokens_cache(name: str) -> bool:
    """tiktoken has no offline mode. It keeps each file under the digest of its address."""
    usual = os.environ.get("DATA_GYM_CACHE_DIR", f"{tempfile.gettempdir()}/data-gym-cache")
    address = f"https://openaipublic.blob.core.windows.net/encodings/{name}.tiktoken"
    digest = hashlib.sha1(address.encode()).hexdigest()
    return Path(os.environ.get("TIKTOKEN_CACHE_DIR", usual), digest).is_file()


def tiktoken_encoding(name: str, may_download: bool) -> Vocabulary:
    try:
        import tiktoken
    except ImportError:
        raise DataError(f"the encoding {name} needs tiktoken: pip install tiktoken") from None
    if not (may_download or _is_in_tiktokens_cache(name)):
        raise DataError(
            f"the encoding {name} is not in tiktoken's cache. To download it, give "
            f"--vocab-file {name}"
        )
    load = partial(tiktoken.get_encoding, name)
    encoding = hub.within(hub.ANSWER_SECONDS, f"loading {name}", load)

    def spelled(token: int) -> bytes | None:
        try:
            return bytes(encoding.decode_single_token_bytes(token))
        except KeyError:
            return None

    return Vocabulary(name, list(map(spelled, range(encoding.n_vocab))), encoding.eot_token)


def word_pieces(path: Path) -> Vocabulary:
    pieces = read_text(path, limits.TOKENIZER_FILE_BYTES).removesuffix("\n").split("\n")
    texts = (
        piece[2:] if piece.startswith("##") else f" {piece}" for piece in map(str.strip, pieces)
    )
    return Vocabulary(str(path), [text.encode() for text in texts])


def characters() -> Vocabulary:
    return Vocabulary("CharLevelTokenizer", [chr(max(32, i)).encode() for i in range(512)], 0)


def decimal(size: int, eod_id: int) -> Vocabulary:
    if size > limits.VOCABULARY:
        raise DataError(f"--vocab-size {size:,} is over the limit of {limits.VOCABULARY:,}")
    return Vocabulary(
        "NullTokenizer", [b"%d " % i for i in range(size)], eod_id, trailing_space=True
    )
