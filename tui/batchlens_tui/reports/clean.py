"""The wording of a clean."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from batchlens.clean.new_corpus import Cleaned
from batchlens.clean.restart import Spared, changed_flags, path_map_to, spared_iterations
from batchlens.common.arrays import Ints
from batchlens.common.escapes import as_command
from batchlens.common.phrases import counted, listed
from batchlens.corpus.reader import IndexedCorpus
from batchlens.errors import BatchlensError
from batchlens.run.run import Run

_ITERATIONS_LISTED = 50


def account(
    run: Run,
    corpus: IndexedCorpus,
    junk: Ints,
    cleaned: Cleaned,
    keep_order: bool,
    earlier: Mapping[Path, Path] | None = None,
) -> Iterator[str]:
    """The iterations come last, since finding them may have to build the order.

    `earlier` has the new prefixes of the run's corpora that were cleaned before this one.
    """
    if not keep_order:
        yield from _removal(cleaned)
        return
    new_prefixes = {**(earlier or {}), corpus.prefix: cleaned.prefix}
    flags = changed_flags(run, new_prefixes)
    path_map = path_map_to(run, new_prefixes)
    yield from _replacement(cleaned, corpus.prefix, flags, path_map)
    try:
        yield from _spared(spared_iterations(run, corpus, junk))
    except BatchlensError as error:  # The corpus is written, and it is sound.
        yield f"Cannot tell which iterations this spares: {error}"


def _removal(cleaned: Cleaned) -> list[str]:
    return [
        f"Wrote {cleaned.prefix}: {counted(cleaned.documents, 'document')}, without "
        f"{_junk(cleaned)}.",
        "This changes every later batch of a run that switches to it: the documents have new "
        "numbers, so the order and the splits are different.",
        "To resume a running job in the same order, use --keep-order.",
    ]


def _replacement(
    cleaned: Cleaned, old_prefix: Path, flags: list[list[str]], path_map: list[str]
) -> list[str]:
    lines = [
        f"Wrote {cleaned.prefix}, with other text in place of {_junk(cleaned)}.",
        "Checked: its index is the same as the original's, so the order is the same.",
    ]
    if flags:
        lines.append("Resume with this, and change no other data flag:")
        lines += [f"  {as_command(flag)}" for flag in flags]
    else:
        new = as_command([os.path.abspath(cleaned.prefix)])
        lines.append(f"To resume, put {new} in place of {old_prefix} in --data-path or its file.")
    if path_map:
        lines.append(f"To see the run on the new corpus, add {as_command(path_map)}")
    return lines


def _spared(found: Spared | None) -> list[str]:
    if not found:
        return ["To learn which iterations this spares, name the run too."]
    if found.reached is None:
        return [f"This spares {_iterations(found.to_come)}"]
    lines = [
        f"The run has reached iteration {found.reached}, and no later one reads these documents."
    ]
    if found.to_come:
        lines = [f"After iteration {found.reached}, this spares {_iterations(found.to_come)}"]
    if found.past:
        lines.append(f"The run has read parts of these documents in {_iterations(found.past)}")
    return lines


def _junk(cleaned: Cleaned) -> str:
    return (
        f"{counted(cleaned.junk_documents, 'document')} ({counted(cleaned.junk_tokens, 'token')})"
    )


def _iterations(iterations: list[int]) -> str:
    if not iterations:
        return "no iteration"
    numbers = listed(map(str, iterations), _ITERATIONS_LISTED)
    return f"{counted(len(iterations), 'iteration')}: {numbers}"
