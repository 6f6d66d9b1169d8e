"""How each of the two trainers is told to pass over batches."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from batchlens.common.phrases import counted
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.schedule.batch_sizes import Resume
from batchlens.schedule.skips import Range, SkipFlag, SkipRule, merged, throw_away

_STEPS = r"\{start:(\d{1,18}),stop:(\d{1,18})\}"
_OVERRIDE = re.compile(rf"--trainer\.steps_to_skip=\[{_STEPS}(?:,{_STEPS})*\]")


def spelled_as_ours(word: str) -> list[str]:
    """Return our flag for OLMo-core's way to skip, which `triage` prints. Other words stay."""
    override = "".join(word.split())
    if not _OVERRIDE.fullmatch(override):
        return [word]
    ranges = [f"{start}-{int(stop) - 1}" for start, stop in re.findall(_STEPS, override)]
    return ["--steps-to-skip", *ranges]


@dataclass(frozen=True)
class StepsToSkip(SkipRule):
    ranges: tuple[Range, ...]

    def apply(self, schedule: BatchSchedule, resume: Resume) -> BatchSchedule:
        return throw_away(schedule, self.ranges)

    def flag_for(self, batches: list[int], plain: BatchSchedule) -> SkipFlag:
        ranges = merged([*self.ranges, *((batch, batch) for batch in batches)])
        items = ", ".join(f"{{start: {first}, stop: {last + 1}}}" for first, last in ranges)
        return SkipFlag(
            shlex.quote(f"--trainer.steps_to_skip=[{items}]"),
            "Each range leaves out its stop. Resume from a checkpoint before the first.",
        )


@dataclass(frozen=True)
class FastForward(SkipRule):
    """A job can pass over only the batches that follow its checkpoint."""

    checkpoints: Mapping[int, str] = field(compare=False)

    def flag_for(self, batches: list[int], plain: BatchSchedule) -> SkipFlag:
        earlier = [iteration for iteration in self.checkpoints if iteration < batches[0]]
        after = max(earlier, default=batches[0] - 1)
        last = plain.between(batches[-1], batches[-1])[0]
        before = plain.at(after)
        # Batches that a later job passed over count too: the checkpoint knows nothing of them.
        passed = last.positions.stop - (before.positions.stop if before else 0)
        count = max(batches[-1] - after, -(-passed // last.size))
        flag = f"--fast_forward_batches={count}"
        remark = (
            f"It passes over all {counted(count, 'batch', 'batches')} after the checkpoint, though "
            "not beyond the epoch's end. Remove it for the job after that."
        )
        if earlier:
            load = shlex.quote(f"--load_path={self.checkpoints[after]}")
            return SkipFlag(f"{load} {flag}", remark)
        load = (
            f"Give it with the --load_path of iteration {after:,}, or add 1 for each one earlier."
        )
        return SkipFlag(flag, f"{load} {remark}")
