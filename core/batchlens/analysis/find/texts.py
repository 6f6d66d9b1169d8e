"""Finding many texts in one pass: tokens are spelled out, and their bytes are searched."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from batchlens.analysis.find import kernels
from batchlens.analysis.find.case_folds import MOST_SHRINKING, FoldedText, folded
from batchlens.analysis.find.literals import Literals
from batchlens.analysis.find.patterns import Matcher
from batchlens.common import limits
from batchlens.common.arrays import Array, Bools, Ints, ints, starts_of
from batchlens.common.phrases import byte_size
from batchlens.common.progress import report
from batchlens.errors import SettingError
from batchlens.order import compiled
from batchlens.text.vocabulary import Vocabulary

_NO_TEXT = b"\xff"  # No UTF-8 holds this byte, so no match passes over an unknown id.
_PLAIN_SECONDS_A_TOKEN = 5e-6
_NO_BREAK_SPACE = re.compile("[\u00a0\u2007\u202f]")


def forms_of(text: str, ignore_case: bool = False) -> list[bytes]:
    """Return the bytes that the text may be stored as."""
    # Some tokenizers normalise, and keyboards differ in how they compose accents.
    forms = [text, unicodedata.normalize("NFC", text)]
    # Web pages and spreadsheets put these where the corpus may have a plain space.
    forms += [_NO_BREAK_SPACE.sub(" ", form) for form in forms]
    try:
        size = len(text.encode(errors="surrogateescape"))
    except UnicodeEncodeError:
        raise SettingError("The text to find holds half of a character: remove it") from None
    if not 0 < size <= limits.QUERY_BYTES:
        raise SettingError(f"The text to find must have 1 to {limits.QUERY_BYTES:,} bytes")
    distinct = dict.fromkeys(map(folded, forms) if ignore_case else forms)
    return [form.encode(errors="surrogateescape") for form in distinct]


class Texts(Matcher):
    """Each text is a query of its own."""

    chunks_in_one = 8  # Spelled out, a chunk takes many times the room of its tokens.

    def __init__(self, texts: Sequence[str], vocabulary: Vocabulary, ignore_case: bool) -> None:
        if not 0 < len(texts) <= limits.QUERIES:
            raise SettingError(f"Give 1 to {limits.QUERIES:,} texts, not {len(texts):,}")
        forms = [forms_of(text, ignore_case) for text in texts]
        self.queries = len(texts)
        self._ignore_case = ignore_case
        self._forms = [form for some in forms for form in some]
        self._owners = ints([query for query, some in enumerate(forms) for _ in some])
        self._sizes = ints(list(map(len, self._forms)))
        if self._sizes.sum() > limits.ALL_QUERY_BYTES:
            most = byte_size(limits.ALL_QUERY_BYTES)
            raise SettingError(f"The texts are over the limit of {most}: search for them in parts")
        self._most_tokens = self._sizes
        if ignore_case:
            self._most_tokens = MOST_SHRINKING * self._sizes + limits.WHITE_SPACE_TOKENS
        self.longest = int(self._most_tokens.max())

        contents = [content or _NO_TEXT for content in (*vocabulary.table, None)]
        self._widths = ints(list(map(len, contents)))
        self._starts = starts_of(np.append(self._widths, 0))
        self._contents = np.frombuffer(b"".join(contents), np.uint8)
        self._heads = np.array(contents, f"S{kernels.HEAD_BYTES}").view("<i8")
        self._spell, self._fold = kernels.spell, kernels.fold
        self._literals: Literals | None = None

    def tune(self, sample: Array, tokens: int) -> None:
        loaded = compiled.kernels(tokens * _PLAIN_SECONDS_A_TOKEN)
        if loaded:
            self._spell, self._fold = map(loaded.compile_loop, (kernels.spell, kernels.fold))
        if self._literals is None:  # The first corpus stands for the others.
            report("Preparing the texts", 0, 0)
            self._literals = Literals(self._forms, self._spelled(sample)[0])

    def matches(self, tokens: Array, wanted: Bools) -> tuple[Ints, Ints, Ints]:
        assert self._literals, "A scan tunes its matcher first"
        text, widths, folding = self._spelled(tokens)
        forms, starts = self._literals.search(text, wanted[self._owners])
        if not len(forms):
            return ints(), ints(), ints()
        edges = starts, starts + self._sizes[forms] - 1
        first, last = np.searchsorted(
            np.cumsum(widths), folding.stored_at(*edges) if folding else edges, "right"
        )
        # A longer match would be found or not by where the chunk happens to end.
        short = last - first < self._most_tokens[forms]
        return first[short], last[short] + 1, self._owners[forms[short]]

    def _spelled(self, tokens: Array) -> tuple[bytes, Ints, FoldedText | None]:
        """Return the bytes to search, the width of each token, and how the bytes were folded."""
        unknown = len(self._widths) - 1
        known = np.minimum(ints(tokens).view(np.uint64), np.uint64(unknown)).view(np.int64)
        widths = self._widths.take(known)
        text = np.empty(widths.sum() + kernels.HEAD_BYTES, np.uint8)
        self._spell(known, self._heads, self._starts, self._contents, text)
        text = text[: -kernels.HEAD_BYTES]
        folding = FoldedText(text, self._fold) if self._ignore_case else None
        return (folding.content if folding else text).tobytes(), widths, folding
