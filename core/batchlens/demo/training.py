"""Training on the demo's batches in three jobs, and logging it as BigScience's trainer would."""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field

from batchlens.common.progress import report
from batchlens.demo import story
from batchlens.demo.model import Bigrams
from batchlens.run.run import Run

FIRST_LINE = "batchlens demo: the losses below are those of a bigram model trained on these batches"
_CHECKPOINTS = "checkpoints"  # Only the log names this folder: the checkpoints stay in memory.
_WARM_UP = 20  # Iterations.
_LAST_RATE = 0.1  # As a share of the highest.
_TITLE_WIDTH, _NAME_WIDTH = 59, 48


@dataclass
class _State:
    """What a checkpoint holds."""

    model: Bigrams = field(default_factory=Bigrams)
    iteration: int = 0
    consumed: int = 0


def log_of(run: Run) -> str:
    """Train on the run's batches, and return the log."""
    return "\n".join([FIRST_LINE, *_Trainer(run).lines()]) + "\n"


class _Trainer:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._total = run.train_iters or 0
        self._checkpoint = _State()

    def lines(self) -> Iterator[str]:
        yield from self._job(last=story.KILLED_AFTER)
        yield "srun: Job step aborted: Waiting up to 32 seconds for job step to finish."
        yield from self._job(last=story.STOPPED_AFTER, faulty=story.FAULTY_ITERATIONS)
        yield "srun: Job step aborted: Waiting up to 32 seconds for job step to finish."
        yield from self._job(last=self._total)

    def _job(self, last: int, faulty: range = range(0)) -> Iterator[str]:
        state = deepcopy(self._checkpoint)
        yield from _argument_lines()
        if state.iteration:
            yield (
                f"  successfully loaded checkpoint from {_CHECKPOINTS} "
                f"at iteration {state.iteration}"
            )
        while state.iteration < last:
            yield self._step(state, faulty)
            if state.iteration % story.EVAL_INTERVAL == 0:
                yield self._evaluate(state, f"iteration {state.iteration}")
            if state.iteration % story.SAVE_INTERVAL == 0:
                yield from self._save(state)
        if state.iteration == self._total:
            yield self._evaluate(state, "the end of training for val data")

    def _step(self, state: _State, faulty: range) -> str:
        state.iteration += 1
        report("Training a bigram model", state.iteration, self._total)
        batch = self._run.batch(state.iteration)
        rate = self._learning_rate(state.iteration)
        if state.iteration in faulty:
            rate = story.FAULTY_LEARNING_RATE
        step = state.model.step(batch, rate)
        state.consumed += len(batch)
        return (
            f" iteration {state.iteration:8}/{self._total:8} | "
            f"consumed samples: {state.consumed:12} | "
            f"consumed tokens: {state.consumed * story.SEQ_LENGTH:12} | "
            f"learning rate: {rate:.3E} | global batch size: {len(batch):5} | "
            f"lm loss: {step.loss:.6E} | grad norm: {step.gradient_norm:.4f} |"
        )

    def _learning_rate(self, iteration: int) -> float:
        """Return the rate of a warm-up and a cosine decay."""
        if iteration < _WARM_UP:
            return story.LEARNING_RATE * iteration / _WARM_UP
        left = (1 + math.cos(math.pi * (iteration - _WARM_UP) / (self._total - _WARM_UP))) / 2
        return story.LEARNING_RATE * (_LAST_RATE + (1 - _LAST_RATE) * left)

    def _evaluate(self, state: _State, when: str) -> str:
        loss = state.model.loss(self._run.batch(state.iteration, "valid"))
        return (
            f"validation loss at {when} | lm loss value: {loss:.6E} | "
            f"lm loss PPL: {math.exp(loss):.6E} | "
        )

    def _save(self, state: _State) -> Iterator[str]:
        yield f"saving checkpoint at iteration {state.iteration:7} to {_CHECKPOINTS}"
        self._checkpoint = deepcopy(state)
        yield f"  successfully saved checkpoint at iteration {state.iteration:7} to {_CHECKPOINTS}"


def _argument_lines() -> Iterator[str]:
    others = {"log_interval": 1, "lr": story.LEARNING_RATE, "save_interval": story.SAVE_INTERVAL}
    yield " arguments ".center(_TITLE_WIDTH, "-")
    for name, value in sorted((story.ARGUMENTS | others).items()):
        yield f"  {name} {'.' * (_NAME_WIDTH - len(name))} {value}"
    yield " end of arguments ".center(_TITLE_WIDTH, "-")
