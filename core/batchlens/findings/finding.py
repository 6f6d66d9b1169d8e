"""A doubt or a fault as data, and the way to declare a kind of one."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from batchlens.common.phrases import listed
from batchlens.corpus.repair import repair_command
from batchlens.corpus.survey import Tally
from batchlens.findings.codes import ERROR, MEANINGS, REPAIR_COMMAND

_WORDS_SHOWN = 4  # A data path may have thousands.
Values = ParamSpec("Values")


@dataclass(frozen=True)
class Finding:
    code: str
    wording: Callable[..., str]
    values: Mapping[str, Any] = field(hash=False)
    """The arguments of `wording`, by name."""
    corpus: Path | None = None
    is_in_corpus: bool = False
    """Whether its sentence leaves out the corpus and the documents, so that `what` adds them."""
    documents: tuple[int, ...] = ()
    """The first examples."""
    count: int | None = None
    iteration: int | None = None
    job: int | None = None
    flag: str | None = None
    value: object = None
    """What was assumed for the flag."""
    trainers: tuple[str, ...] = ()
    """Those under which it holds, if others fit the run too."""
    remedy: str | None = None
    """Advice for this case, in place of the code's."""

    def about(self, corpus: Path | None = None, iteration: int | None = None) -> "Finding":
        return replace(self, corpus=corpus, iteration=iteration)

    def found_in(self, corpus: Path, examples: Tally | None = None) -> "Finding":
        found = replace(self, corpus=corpus, is_in_corpus=True)
        if examples is None:
            return found
        return replace(found, documents=tuple(examples.first), count=examples.count)

    def taking(self, flag: str, value: object, job: int | None = None) -> "Finding":
        """Return this reason for an assumption, with the value that was assumed."""
        return replace(self, flag=flag, value=value, job=job)

    @property
    def severity(self) -> str:
        return MEANINGS[self.code].severity

    @property
    def sentence(self) -> str:
        sentence = self.wording(**self.values)
        if self.is_in_corpus and self.documents:
            noun = "documents" if len(self.documents) > 1 else "document"
            sentence += f" (first in {noun} {listed(map(str, self.documents))})"
        if self.trainers:
            return f"With --trainer {'|'.join(self.trainers)}: {sentence}"
        return sentence

    @property
    def what(self) -> str:
        if self.is_in_corpus:
            return f"{self.corpus}: {self.sentence}"
        return self.sentence

    @property
    def effect(self) -> str:
        return MEANINGS[self.code].effect

    @property
    def advice(self) -> str:
        advice = self.remedy or MEANINGS[self.code].advice
        if self.trainers and self.severity == ERROR:
            advice += " If another trainer runs this, give --trainer."
        if self.corpus:
            return advice.replace(REPAIR_COMMAND, repair_command(self.corpus))
        return advice

    @property
    def message(self) -> str:
        return f"{self.what.rstrip('.')}. {self.effect} {self.advice}"

    @property
    def assumed(self) -> str:
        """The words that state an assumption outright, cut short if they are many."""
        words = str(self.value).split()
        if len(words) > _WORDS_SHOWN:
            words[_WORDS_SHOWN:] = ["…"]
        words.insert(0, str(self.flag))
        if self.job:
            words[:0] = ["--job", str(self.job)]
        return " ".join(words)


def kind(code: str) -> Callable[[Callable[Values, str]], Callable[Values, Finding]]:
    """Declare a kind of finding by its wording. A call then keeps the values, and words nothing."""

    def declare(wording: Callable[Values, str]) -> Callable[Values, Finding]:
        signature = inspect.signature(wording)

        @wraps(wording)
        def make(*positional: Values.args, **named: Values.kwargs) -> Finding:
            return Finding(code, wording, signature.bind(*positional, **named).arguments)

        return make

    return declare


def relayed(code: str, cause: object) -> Finding:
    """Return a finding for an error or a `Missing`, which has its own words."""
    return Finding(code, _quoted, {"cause": str(cause)})


def _quoted(cause: str) -> str:
    return cause
