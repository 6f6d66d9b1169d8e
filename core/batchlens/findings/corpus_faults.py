"""What `verify` can find in one corpus. `Finding.what` adds the corpus and the first documents."""

from collections.abc import Sequence
from typing import NamedTuple

from batchlens.common.phrases import counted, listed, percent
from batchlens.findings.codes import AGAIN, REPAIR_COMMAND
from batchlens.findings.finding import kind

GET_SHARDS = "Download the missing shards, then verify again."
REPAIR_WITH_NEW_TABLE = (
    "If the corpus was split into sentences, preprocess it again. If not: "
    f"{REPAIR_COMMAND} --one-document-per-sequence"
)
CHECK_TOKEN_FORMAT = "Check the config's EOD id and dtype against those that made the file."


def beyond_repair(fault: str) -> str:
    return f"The index cannot be rebuilt: {fault.rstrip('.')}. {AGAIN}"


class Marker(NamedTuple):
    """An EOD or a BOS."""

    name: str
    id: int | None
    is_inferred: bool

    def __str__(self) -> str:
        if self.is_inferred:
            return f"{self.name} (id {self.id}, inferred)"
        return f"{self.name} (id {self.id})"


def _share(some: int, total: int, verb: str = "read") -> str:
    return f"{some:,} of {total:,} documents {verb} ({percent(some, total)})"


# Files.


@kind("size-mismatch")
def index_size(size: int, expected: int) -> str:
    return f"the index has {size:,} bytes, and its header accounts for {expected:,}"


@kind("size-mismatch")
def shard_size(name: str, size: int, expected: int) -> str:
    return f"{name} has {size:,} bytes, not {expected:,}"


@kind("missing-shard")
def missing_shards(names: Sequence[str], total: int) -> str:
    return (
        f"{len(names)} of {total} shards are missing or only Git LFS pointers: {listed(names, 3)}"
    )


@kind("other-files")
def partial_token(size: int, dtype: str) -> str:
    return (
        f"its {size:,} bytes are no whole number of {dtype} tokens, so it was cut or has another "
        "dtype"
    )


@kind("empty-document")
def empty_file() -> str:
    return "the file is empty"


@kind("array-header")
def array_header() -> str:
    return "it begins with numpy's header"


# The index.


@kind("bad-lengths")
def negative_lengths(count: int) -> str:
    return f"{counted(count, 'length')} below 0"


@kind("bad-offsets")
def misplaced_offsets(count: int, total: int, overflowed: bool) -> str:
    what = f"{count:,} of {total:,} offsets are not the sum of the lengths before them"
    if overflowed:
        return f"{what}: they overflowed 32 bits"
    return what


@kind("empty-document")
def no_documents() -> str:
    return "the corpus holds no document at all"


@kind("empty-document")
def empty_documents(count: int, total: int) -> str:
    return f"{count:,} of {total:,} documents are empty"


@kind("bad-document-index")
def damaged_table(fault: str) -> str:
    return f"the document table {fault}"


@kind("bad-document-index")
def required_table_is_zero() -> str:
    return "the document table is just a zero, so this trainer fails an assertion on opening it"


@kind("no-document-index")
def table_is_zero() -> str:
    return "the document table is just a zero, as some merge tools leave it"


@kind("window-length")
def other_window_lengths(count: int, total: int, lengths: Sequence[int], wanted: int) -> str:
    others = listed(map(str, lengths), 3)
    return f"{count:,} of {total:,} windows have {others} tokens, not {wanted}"


@kind("odd-window-length")
def odd_window_length(length: int) -> str:
    return f"every window has {length} tokens, which is not a power of two plus one"


# Ids.


@kind("narrow-dtype")
def narrow_dtype(dtype: str, vocabulary_size: int) -> str:
    return f"{dtype} cannot hold a vocabulary of {vocabulary_size:,} ids"


@kind("id-out-of-range")
def strange_ids(count: int, examples: Sequence[int], vocabulary_size: int | None) -> str:
    bounds = "negative"
    if vocabulary_size:
        bounds = f"outside the vocabulary of {vocabulary_size:,}"
    return f"{count:,} of the tokens read are {bounds}, such as {listed(map(str, examples), 3)}"


@kind("dtype-mismatch")
def misread_dtype(dtype: str, guess: str, vocabulary_size: int) -> str:
    return (
        f"it holds {dtype}, but with --per-dataset-sequences-path and {vocabulary_size:,} ids the "
        f"trainer reads it as {guess}"
    )


# Documents.


@kind("missing-bos")
def missing_bos(count: int, total: int, bos: Marker) -> str:
    return f"{_share(count, total)} do not begin with {bos}"


@kind("doubled-bos")
def doubled_bos(count: int, total: int, bos: Marker) -> str:
    return f"{_share(count, total)} begin with {bos} twice"


@kind("duplicate-documents")
def copies(count: int, compared: int, tokens_read: int, tokens: int) -> str:
    what = f"{_share(count, compared, 'compared')} are copies of an earlier one"
    if tokens_read < tokens:
        sample = percent(tokens_read, tokens)
        return f"{what}, within a sample of {sample} of the tokens; --full compares all"
    return what


@kind("missing-eod")
def no_eod(eod: Marker, tokens: int) -> str:
    return f"no {eod} occurs in the {counted(tokens, 'token')} read"


@kind("missing-eod")
def unended_documents(
    count: int,
    total: int,
    eod: Marker,
    last_id: int | None = None,
    first_id: int | None = None,
    stretch: range | None = None,
) -> str:
    """The last three each point to a cause, and at most one is given."""
    what = f"{_share(count, total)} do not end in {eod}"
    if eod.id is None:
        what = (
            f"no id ends the {total:,} documents read as an EOD would (inferred: give --eod-id or "
            "--tokenizer to be sure)"
        )
    if last_id is not None:
        return f"{what}; id {last_id} ends them, so check the tokenizer and --eod-id"
    if first_id is not None:
        return f"{what}; they start with id {first_id}, which may be a BOS used instead"
    if stretch:
        which = f"documents {stretch[0]:,} to {stretch[-1]:,}"
        return f"{what}; they are {which}, as after merging two preprocessing runs"
    return what


@kind("missing-eod")
def other_eod(eod_id: int | None, largest: str, its_eod_id: int | None) -> str:
    return (
        f"its documents end in id {eod_id}, and those of {largest} in id {its_eod_id} (both "
        "inferred), as if two tokenizers made them"
    )


@kind("doubled-eod")
def doubled_eod(eod: Marker, count: int) -> str:
    return f"{eod} follows itself {counted(count, 'time')}"


@kind("inner-eod")
def inner_eod(eod: Marker, count: int) -> str:
    return f"{eod} occurs inside a document {counted(count, 'time')}"
