"""The tokenizer of a run, and whether it can be trusted to show the run's corpora."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from batchlens.config.missing import known, or_missing
from batchlens.config.settings import EOD_ID
from batchlens.corpus.protocol import Corpus
from batchlens.errors import BatchlensError, SettingError, explain
from batchlens.plan.run_plan import RunPlan
from batchlens.text import fit, padding
from batchlens.text.loader import load_vocabulary
from batchlens.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class RunText:
    tokenizer: Vocabulary | None
    """The one that the settings name, whether or not it fits the data."""
    failure: str | None
    """Why that one could not be loaded."""
    stated_eod_id: int | None
    corpus: Callable[[], Corpus] | None = None
    """Opens the corpus to check the tokenizer against."""
    replaced_pad_id: int | None = None
    """The stored id in whose place the trainer feeds 0."""

    @staticmethod
    def of(plan: RunPlan, corpus: Callable[[], Corpus] | None) -> "RunText":
        try:
            tokenizer = load_vocabulary(plan.config, plan.tokenizers)
            failure = None
        except (BatchlensError, OSError) as error:
            tokenizer = None
            failure = explain(error)
        pad_id = (
            padding.replaced_pad_id(plan.config, plan.tokenizers, tokenizer) if tokenizer else None
        )
        return RunText(tokenizer, failure, plan.config[EOD_ID], corpus, pad_id)

    @cached_property
    def _misfit(self) -> str | None:
        """Why the tokenizer cannot be the corpus's."""
        return self._checked_by(fit.misfit)

    @cached_property
    def _doubt(self) -> str | None:
        """Why the tokenizer may not be the corpus's."""
        if self.stated_eod_id is None:
            return self._checked_by(fit.doubt)
        return None

    def _checked_by(self, check: Callable[[Vocabulary, Corpus], str | None]) -> str | None:
        tokenizer, corpus = self.tokenizer, self.corpus
        if not (tokenizer and corpus):
            return None
        return known(or_missing(lambda: check(tokenizer, corpus())))

    @property
    def vocabulary(self) -> Vocabulary | None:
        """The vocabulary to show text with: None if it is missing, or does not fit the data."""
        return None if self._misfit else self.tokenizer

    @property
    def problem(self) -> str | None:
        if self.failure:
            return f"No tokenizer found, so token ids are shown: {self.failure}"
        if self._misfit:
            return f"The tokenizer does not fit, so token ids are shown: {self._misfit}"
        return self._doubt and f"The tokenizer may not be the corpus's: {self._doubt}"

    def require_vocabulary(self) -> Vocabulary:
        if self.vocabulary is None:
            cause = self.failure or self._misfit or "give --tokenizer PATH_OR_NAME"
            raise SettingError(f"Text needs a tokenizer: {cause}")
        return self.vocabulary

    @property
    def eod_id(self) -> int | None:
        stated = self.stated_eod_id
        if stated is None and self.vocabulary:
            return self.vocabulary.eod_id
        return stated
