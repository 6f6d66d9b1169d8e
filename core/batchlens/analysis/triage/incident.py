"""All that a report on a triage says, as plain values."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain, zip_longest

from batchlens.analysis.confirm import BEFORE_TRIAGE, OrderCheck, confirm
from batchlens.analysis.provenance import Provenance, provenance_along
from batchlens.analysis.spikes import Spike, spikes_on_line
from batchlens.analysis.triage.causes import Cause, Circumstances, causes_in_data
from batchlens.analysis.triage.lost_trouble import LostTrouble, lost_trouble
from batchlens.analysis.triage.other_jobs import OtherRead, other_reads
from batchlens.analysis.triage.prior_reads import (
    EarlierRead,
    LoggedStep,
    earlier_reads,
    logged_step,
    step_holding,
)
from batchlens.analysis.triage.results import Suspect, Triage
from batchlens.analysis.triage.scope import LEAD_IN, Scope, earliest_cause
from batchlens.common.arrays import ints
from batchlens.run.run import Run
from batchlens.run.selection import Selection, by_segment
from batchlens.sources.logs import dialects
from batchlens.text.vocabulary import text_or_ids

_EXAMPLES = 5
_EXCERPT_TOKENS = 96
_READS_SHOWN = 3


@dataclass(frozen=True)
class PriorRead:
    """An earlier iteration that read a suspect's document."""

    read: EarlierRead
    logged: LoggedStep | None
    spiked: bool | None
    """Whether a spike was under way or followed soon. None if the log does not cover it."""


@dataclass(frozen=True)
class Example:
    suspect: Suspect
    excerpt: str
    times_read_before: int | None
    """The earlier iterations that read any of its document. None if it was not trained on."""
    prior_reads: list[PriorRead]
    """A few of those: first the ones that read the same text, and then the latest."""


@dataclass
class Incident:
    run: Run
    scope: Scope | Selection
    """What was examined: iterations, or a selection of sample ids."""
    result: Triage
    order_check: OrderCheck
    """Whether the loss follows the order that these windows are of."""

    def __post_init__(self) -> None:
        if isinstance(self.scope, Scope):
            self.run = self.scope.line_in(self.run)

    @property
    def job(self) -> int | None:
        """The job that ran the last of the iterations."""
        if not (self.iterations and self.run.log):
            return None
        return self.run.history.job_at(self.iterations.last).number

    @property
    def is_rolled_back(self) -> bool:
        if not (self.job and self.iterations and self.run.log):
            return False
        return self.run.log.is_rolled_back(self.job, self.iterations.last)

    @property
    def stream(self) -> str:
        if isinstance(self.scope, Scope):
            return self.scope.stream
        return self.scope.stream.name

    @property
    def iterations(self) -> Scope | None:
        return self.scope if isinstance(self.scope, Scope) else None

    @cached_property
    def spike(self) -> Spike | None:
        """The largest spike that these iterations may have caused."""
        scope = self.iterations
        if not scope or self.stream != "train":
            return None
        near = [s for s in self._spikes if _leads_to(s, scope.first, scope.last)]
        return scope.spike or max(near, key=lambda spike: spike.severity, default=None)

    @cached_property
    def spike_before_failure(self) -> Spike | None:
        """A spike that peaked shortly before the failure, whose cause lies outside the range."""
        scope = self.iterations
        if not scope or not scope.failure:
            return None
        recent = (s for s in self._spikes if s.onset < scope.first <= s.peak + LEAD_IN)
        return next(recent, None)

    @cached_property
    def lost_trouble(self) -> list[LostTrouble]:
        """What other jobs had in these iterations, if this line had nothing."""
        scope = self.iterations
        if not (scope and self.run.log) or self.spike or scope.failure:
            return []
        return lost_trouble(self.run.log, scope)

    @cached_property
    def other_reads(self) -> list[OtherRead]:
        """The other jobs that read the batch at which the trouble began."""
        scope = self.iterations
        if not scope or self.stream != "train":
            return []
        if self.spike:
            return other_reads(self.run, self.spike.onset)
        if scope.failure:
            return other_reads(self.run, scope.last)
        return other_reads(self.run, self.result.standing_out[0]) if self.result.evidence else []

    @cached_property
    def causes(self) -> list[Cause]:
        """The likeliest first."""
        scope, others = self.iterations, self.other_reads
        if not scope or self.stream != "train":
            return causes_in_data(self.result)
        around = Circumstances(self.run, scope.first, scope.last, self.spike, others)
        return around.causes(self.result)

    @cached_property
    def provenance(self) -> Provenance:
        """Of the orders that were examined."""
        if isinstance(self.scope, Selection):
            segments = [self.scope.segment]
        else:
            parts = by_segment(self.run, self.stream, self.scope.first, self.scope.last)
            segments = [segment for segment, _, _ in parts]
        return provenance_along(self.run, self.stream, only=segments)

    @property
    def contradictions(self) -> list[str]:
        """The signs that the run read other windows than those examined."""
        return [finding.what for finding in self.provenance.contradictions]

    @cached_property
    def gradient_norms(self) -> tuple[float, float] | None:
        """The gradient norm before the spike, and its highest in it."""
        log = self.run.log
        if not (self.spike and log):
            return None
        curve = log.curve
        onset = logged_step(log.curve, self.spike.onset)
        during = (self.spike.onset <= curve.iteration) & (curve.iteration <= self.spike.peak)
        norms = [norm for norm in curve.gradient[during].tolist() if not math.isnan(norm)]
        if not (onset and norms) or math.isnan(onset.gradient_norm_before):
            return None
        return onset.gradient_norm_before, max(norms)

    @property
    def checkpoint(self) -> int | None:
        """The last that was saved before the trouble, and before any batch that stands out."""
        spikes = filter(None, [self.spike, self.spike_before_failure])
        starts = [*self.result.standing_out[:1], *(spike.onset for spike in spikes)]
        if self.iterations and self.iterations.failure:
            starts.append(self.iterations.first)
        if not (starts and self.stream == "train"):
            return None
        return max((at for at in self.run.checkpoints if at < min(starts)), default=None)

    @property
    def resume_flag(self) -> str | None:
        """What a job needs to get past the rerun that its checkpoint asks for."""
        log = self.run.log
        if not (log and self.checkpoint and log.is_saved_for_rerun(self.checkpoint)):
            return None
        if dialects.writer_of(log.last_job) == dialects.BRIDGE:
            return "rerun_state_machine.rerun_mode=disabled"
        return "--rerun-mode disabled"

    @cached_property
    def examples(self) -> list[Example]:
        """A few suspects, the worst of each piece of evidence first. This searches the orders."""
        return self.examples_among(self.result.suspects)

    def examples_among(self, candidates: Sequence[Suspect]) -> list[Example]:
        suspects = self._shown(candidates)
        trained = [s for s in suspects if s.iteration and self.stream == "train"]
        reads = dict(zip(map(id, trained), earlier_reads(self.run, trained), strict=True))
        return [self._example(suspect, reads.get(id(suspect))) for suspect in suspects]

    def excerpt(self, suspect: Suspect) -> str:
        """Return the text that the suspect's first reason is about, or its ids."""
        start = suspect.reasons[0].shown_from
        segment = self.run.segment
        if self.iterations and suspect.iteration:
            segment = self.run.segment_at(suspect.iteration)
        tokens = segment.stream(self.stream).read(ints([suspect.sample]))[0].tokens
        return text_or_ids(tokens[start : start + _EXCERPT_TOKENS], self.run.text.vocabulary)

    @property
    def command(self) -> list[str]:
        """The words of the command that gives this result again."""
        words, scope = ["batchlens", "triage"], self.scope
        if isinstance(scope, Selection):
            words += [*self.run.words, *scope.segment.job_flag(None)]
            words += ["--sample-id-range", str(scope.samples.start), str(scope.samples.stop)]
        else:
            words += self.run.words_for(scope.first, scope.last)
            words += ["--iteration-range", str(scope.first), str(scope.last)]
            if scope.dp_rank is not None:
                words += ["--dp-rank", str(scope.dp_rank)]
            if scope.global_rank is not None:
                words += ["--global-rank", str(scope.global_rank)]
        if self.stream != "train":
            words += ["--stream", self.stream]
        return words

    def as_dict(self, top: int | None = None) -> dict[str, object]:
        """Return the fields of the JSON, with at most `top` suspects and documents."""
        scope = self.iterations
        return {
            **self.result.as_dict(top),
            "contradictions": self.contradictions,
            "order_check": self.order_check.as_dict(),
            "causes": [{"kind": cause.kind, "message": cause.message} for cause in self.causes],
            "other_jobs": list(map(_other_read_as_dict, self.other_reads)),
            "iteration_range": scope and [scope.first, scope.last],
            "job": self.job,
            "rolled_back": self.is_rolled_back,
            "rolled_back_trouble": list(map(asdict, self.lost_trouble)),
            "dp_rank": scope and scope.dp_rank,
            "failure": scope and scope.failure and scope.failure._asdict(),
            "spike": self._spike_as_dict(),
            "checkpoint": self.checkpoint,
            "resume_flag": self.resume_flag,
            "exhibits": list(map(_example_as_dict, self.examples)),
            "command": self.command,
        }

    @cached_property
    def _spikes(self) -> list[Spike]:
        """Those of this line."""
        return spikes_on_line(self.run.log)

    def _shown(self, suspects: Sequence[Suspect]) -> list[Suspect]:
        crowds = []
        for found in self.result.evidence[:_EXAMPLES]:
            samples = set(found.samples)
            crowds.append([s for s in suspects if s.sample in samples and s.stands_out])
        in_turn = [s for s in chain.from_iterable(zip_longest(*crowds)) if s] or suspects
        return sorted(in_turn[:_EXAMPLES], key=suspects.index)

    def _example(self, suspect: Suspect, reads: list[EarlierRead] | None) -> Example:
        telling = sorted(reads or [], key=lambda read: (not read.same_text, -read.iteration))
        prior_reads = list(map(self._prior_read, telling[:_READS_SHOWN]))
        times = None if reads is None else len(reads)
        return Example(suspect, self.excerpt(suspect), times, prior_reads)

    def _prior_read(self, read: EarlierRead) -> PriorRead:
        log = self.run.log
        logged = step_holding(log, read.iteration) if log else None
        if not logged:
            return PriorRead(read, None, None)
        spiked = any(_leads_to(spike, read.iteration, read.iteration) for spike in self._spikes)
        return PriorRead(read, logged, spiked)

    def _spike_as_dict(self) -> dict[str, object] | None:
        spike = self.spike
        if not spike:
            return None
        norm_before, norm = self.gradient_norms or (math.nan, math.nan)
        return {
            "kind": spike.kind,
            "onset": spike.onset,
            "peak": spike.peak,
            "recovered": spike.recovered,
            "loss_before": _figure(spike.level),
            "loss": _figure(spike.loss),
            "gradient_norm_before": _figure(norm_before),
            "gradient_norm": _figure(norm),
        }


def check_order(run: Run, scope: Scope | Selection) -> OrderCheck:
    """Hold the loss against the order that these windows are of, as far as that is cheap."""
    if isinstance(scope, Selection):
        return confirm(run, effort=BEFORE_TRIAGE, near=scope.segment.first_iteration)
    near = scope.spike.onset if scope.spike else scope.last
    return confirm(scope.line_in(run), effort=BEFORE_TRIAGE, near=near)


def _leads_to(spike: Spike, first: int, last: int) -> bool:
    return first <= spike.peak and earliest_cause(spike) <= last


def _figure(value: float) -> float | None:
    """Return a rounded value, or None for NaN and infinity, which JSON lacks."""
    return float(f"{value:.6g}") if math.isfinite(value) else None


def _other_read_as_dict(read: OtherRead) -> dict[str, object]:
    return {
        "job": read.job,
        "iteration": read.iteration,
        "loss": _figure(read.logged.loss),
        "loss_before": _figure(read.logged.loss_before),
        "spiked": read.spiked,
    }


def _example_as_dict(example: Example) -> dict[str, object]:
    return {
        "sample": example.suspect.sample,
        "iteration": example.suspect.iteration,
        "excerpt": example.excerpt,
        "times_read_before": example.times_read_before,
        "read_before": [
            {
                **asdict(earlier.read),
                "loss": earlier.logged and _figure(earlier.logged.loss),
                "loss_before": earlier.logged and _figure(earlier.logged.loss_before),
                "spiked": earlier.spiked,
            }
            for earlier in example.prior_reads
        ],
    }
