"""A stream that has been opened for browsing, and a place in it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from batchlens.analysis.provenance import Provenance, provenance_of
from batchlens.analysis.summary import Headline, headline
from batchlens.analysis.verify.corpus_checks import is_odd_window_length
from batchlens.common.arrays import Ints, ints, pieces
from batchlens.common.progress import report
from batchlens.config.kinds import is_number, whole_number
from batchlens.config.missing import Missing, known, need
from batchlens.config.settings import SEQ_LENGTH
from batchlens.corpus.eod import infer_eod
from batchlens.errors import RangeError, SettingError
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.run.stream import BatchSlot, Stream
from batchlens.run.window import TOKENS_AT_ONCE, Window
from batchlens.schedule.batch_schedule import BatchSchedule, IterationRange
from batchlens.text.vocabulary import Vocabulary
from batchlens_tui.app.model.legend import Legend

PAGE = 100
"""How many rows ] and [ move in a list that has no iterations."""


@dataclass(eq=False)
class View:
    segment: Segment
    stream: Stream
    head: Headline
    provenance: Provenance
    vocabulary: Vocabulary | None
    legend: Legend
    schedule: BatchSchedule | None = None
    length: int = 0
    eod_id: int | None = None
    eod_inferred: bool = False
    text_problem: str | None = None
    why_no_iterations: Missing | None = None

    @staticmethod
    def open(segment: Segment, stream_name: str | None = None) -> "View":
        """Everything that may take time is settled here. The methods below are instant."""
        run = segment.run
        stream = segment.stream(stream_name or segment.plan.default_stream)
        provenance = provenance_of(segment, stream.name)
        head = headline(segment)
        view = View(segment, stream, head, provenance, run.text.vocabulary, Legend.of(run))
        view.text_problem = run.text.problem
        view.eod_id = run.text.eod_id
        view.schedule = stream.known_schedule
        need(segment.plan.undecided)
        if view.schedule and not known(stream.dataset_or_missing):
            return view  # The iterations can be walked, and each window will say what is wrong.
        view.length, corpus = stream.dataset.length, stream.dataset.parts[0].corpus
        if not view.length:
            raise RangeError(f"{corpus.prefix} gives the {stream.name} stream nothing to show")
        if view.eod_id is None:
            view.eod_id = infer_eod(corpus)
            view.eod_inferred = view.eod_id is not None
        if view.schedule and view.schedule.endless and not stream.sampler.repeats:
            past_the_data = view.schedule.iteration_consuming(view.length)
            view.schedule = view.schedule.until(past_the_data - 1)
        if not view.schedule or not view.schedule.ranges:
            view.schedule = None
            view.why_no_iterations = view._missing_for_iterations()
        return view

    def _missing_for_iterations(self) -> Missing | None:
        if self.of_documents:
            return None
        for needed in (self.stream.schedule_or_missing, self.stream.sampler_or_missing):
            if isinstance(needed, Missing):
                return needed
        return None

    @property
    def run(self) -> Run:
        return self.segment.run

    @property
    def of_documents(self) -> bool:
        return not (self.run.plan.is_training_run or self.schedule)

    @property
    def key(self) -> object:
        """What tells it from the other views of the same sources."""
        if self.of_documents:
            return self.stream.dataset.parts[0].corpus.prefix
        return self.segment, self.stream.name

    @property
    def noun(self) -> str:
        return "document" if self.of_documents else "sample"

    @property
    def of_training(self) -> bool:
        """Whether this is the train stream, and not an evaluation's."""
        return self.stream.name == "train"

    @property
    def is_preshuffled(self) -> bool:
        """Whether each window is stored as one, so that its documents are not known."""
        return bool(self.length) and not (self.of_documents or self.stream.window_length)

    @cached_property
    def window_length(self) -> int | None:
        """The tokens that each window should have."""
        wanted = self.segment.config.known(SEQ_LENGTH) or self.head.seq_length
        return wanted + self.head.extra_tokens if wanted else None

    @property
    def has_odd_windows(self) -> bool:
        """Whether their length is only the stored one, and `verify` doubts it."""
        if not (self.is_preshuffled and self.window_length):
            return False
        is_stated = self.segment.config.known(SEQ_LENGTH)
        return not is_stated and is_odd_window_length(self.window_length)

    @cached_property
    def batch_sizes(self) -> list[int]:
        stretches = self.schedule.ranges if self.schedule else ()
        return sorted({batches.size for batches in stretches})

    @property
    def lacks_shards(self) -> bool:
        corpora = (part.corpus for part in self.stream.dataset.parts)
        return any(corpus.bytes_on_disk < corpus.data.size for corpus in corpora)

    def check_document(self, number: int) -> None:
        corpus = self.stream.dataset.parts[0].corpus
        if corpus.document_count is None:
            corpus.check_document(number)
        if number >= self.length:
            name = self.legend.name(self.stream.dataset.parts[0].corpus.prefix)
            raise RangeError(f"The documents of {name} run from 0 to {self.length - 1:,}")

    def first_place(self) -> "Place":
        return Place(self, self.schedule.first if self.schedule else None)

    def at_iteration(self, iteration: int) -> "Place":
        if not self.schedule:
            raise RangeError("There are no iterations without a run's settings: press o")
        if self.of_training and not self.schedule.first <= iteration <= self.schedule.last:
            # This raises with the reason, unless the reason is that the data ran out.
            self.stream.iteration_ranges(iteration, iteration)
            raise RangeError(f"The data ends with iteration {self.schedule.last:,}")
        return Place(self, self.schedule.at_or_before(iteration))

    def at_sample(self, sample: int, iteration: int | None = None) -> "Place":
        """Return where this iteration, or else the first, read it. Slow if the sampler cycles."""
        if self.length:
            self.stream.check_samples(range(sample, sample + 1))
        if self.schedule:
            readers = self.stream.readers(ints([sample]))[1].tolist()
            chosen = iteration if iteration in readers else next(iter(readers), None)
            if chosen is not None and chosen <= self.schedule.last:
                place = Place(self, chosen)
                batch = place.samples(np.arange(place.size))
                return replace(place, row=int(np.argmax(batch == sample)))
        return Place(self, None, sample)

    def go_to(self, typed: str) -> "Place":
        """7005 is an iteration, s261314 a sample, t535M a token count, and 50% halfway."""
        plain = typed.lower().replace(" ", "")
        kind, number = (plain[0], plain[1:]) if plain.startswith(("s", "t")) else ("", plain)
        if plain.endswith("%") and is_number(plain[:-1]) and 0 <= float(plain[:-1]) <= 100:
            return self._at_share(float(plain[:-1]) / 100)
        with suppress(ValueError):
            count = whole_number(number if number[:1].isdigit() else "", 0, 2**62)
            if kind == "t":
                return self._at_token(count)
            if kind or not self.schedule:
                return self.at_sample(count)
            return self.at_iteration(count)
        raise SettingError(
            f"{typed!r} is not an iteration (7005, +10, -10), a sample (s261314), a document "
            "(d417), a token count (t535M) or a share (50%)"
        )

    def _at_share(self, share: float) -> "Place":
        if not self.schedule:
            return Place(self, None, min(self.length - 1, int(share * self.length)))
        return self.at_iteration(max(self.schedule.first, round(share * self.schedule.last)))

    def _at_token(self, count: int) -> "Place":
        if not self.head.seq_length:
            corpus = self.stream.dataset.parts[0].corpus
            if count > corpus.stored_tokens:
                raise RangeError(f"{corpus.name} has {corpus.stored_tokens:,} tokens")
            return Place(self, None, int(corpus.documents_at(ints([count]))[0]))
        consumed = max(0, count - 1) // self.head.seq_length
        if not self.schedule:
            return self.at_sample(consumed)
        total = self.schedule.ranges[-1].consumed_after
        if consumed >= total:
            raise RangeError(
                f"The {self.stream.name} stream reads {total * self.head.seq_length:,} tokens"
            )
        place = Place(self, self.schedule.iteration_consuming(consumed))
        return replace(place, row=max(0, consumed - place.batch.consumed) if place.batch else 0)


@dataclass(frozen=True)
class Place:
    """A row of an iteration's batch; with no iteration, a row of the list of all samples."""

    view: View
    iteration: int | None
    row: int = 0

    @property
    def batch(self) -> IterationRange | None:
        schedule = self.view.schedule
        if schedule and self.iteration is not None:
            return schedule.at(self.iteration)
        return None

    @property
    def whole_batch(self) -> "Place":
        """What all the rows of one list have in common."""
        return Place(self.view, self.iteration)

    @property
    def size(self) -> int:
        batches = self.batch
        if batches:
            return batches.size
        return self.view.length

    def samples(self, rows: Ints) -> Ints:
        batches = self.batch
        if batches:
            stream = self.view.stream
            return stream.sampler.samples(batches.position + stream.entries_of(batches)[rows])
        return rows

    def windows(
        self, rows: list[int], tokens_at_once: int = TOKENS_AT_ONCE
    ) -> Iterator[tuple[int, Window]]:
        """Yield these rows of the batch, each with its window."""
        at_once = max(1, tokens_at_once // (self.view.window_length or tokens_at_once))
        for piece in pieces(range(len(rows)), at_once):
            report("Reading the batch", piece.start, len(rows))
            some = rows[piece.start : piece.stop]
            yield from zip(some, self.view.stream.read(self.samples(ints(some))), strict=True)

    def slot(self, row: int) -> BatchSlot | None:
        if not self.batch or self.iteration is None:
            return None
        return self.view.stream.slot(row, self.iteration)

    def stepped(self, direction: int) -> "Place":
        """The first row of the next or the previous iteration; itself, if there is none."""
        schedule = self.view.schedule
        if not schedule:
            return replace(self, row=max(0, min(self.size - 1, self.row + direction * PAGE)))
        if self.iteration is None:
            return Place(self.view, schedule.iteration_consuming(self.row))
        nearest = schedule.at_or_after if direction > 0 else schedule.at_or_before
        iteration = nearest(self.iteration + direction)
        if iteration == self.iteration:
            return self
        return Place(self.view, iteration)

    def over_the_edge(self, direction: int) -> "Place | None":
        """The nearest row of the next or the previous batch."""
        if not self.batch:
            return None
        beyond = self.stepped(direction)
        if beyond == self:
            return None
        return replace(beyond, row=0 if direction > 0 else beyond.size - 1)
