"""Training a bigram model on the demo's batches, and logging it as BigScience's trainer would."""

import time

import numpy as np

from batchlens.common.arrays import Array
from batchlens.common.progress import report
from batchlens.demo.tokenizer import SIZE
from batchlens.run.run import Run

FIRST_LINE = "batchlens demo: the losses below are those of a bigram model trained on these batches"
_PRIOR = 20.0  # Observations that a context needs before its own counts outweigh the unigrams.


class Bigrams:
    def __init__(self) -> None:
        self._pairs = np.zeros((SIZE, SIZE), np.float32)
        self._contexts = np.zeros(SIZE, np.float32)
        self._singles = np.ones(SIZE, np.float32)

    def step(self, batch: Array) -> tuple[float, float]:
        """Learn from a batch, and return its loss and the gradient norm of an output bias."""
        inputs, targets = batch[:, :-1].ravel(), batch[:, 1:].ravel()
        unigram = self._singles / self._singles.sum()
        scale = 1 / (self._contexts + _PRIOR)
        chances = (self._pairs[inputs, targets] + _PRIOR * unigram[targets]) * scale[inputs]
        input_counts, target_counts = (np.bincount(t, minlength=SIZE) for t in (inputs, targets))
        weights = (input_counts * scale).astype(np.float32)
        predicted = weights @ self._pairs + _PRIOR * weights.sum() * unigram
        gradient = (predicted - target_counts) / len(targets)

        np.add.at(self._pairs, (inputs, targets), 1)
        self._contexts += input_counts
        self._singles += target_counts
        return float(-np.log(chances).mean()), float(np.linalg.norm(gradient))


def log_of(run: Run, arguments: dict[str, object]) -> str:
    lines = [FIRST_LINE, " arguments ".center(59, "-")]
    lines += [f"  {name} {'.' * (48 - len(name))} {value}" for name, value in arguments.items()]
    lines.append(" end of arguments ".center(59, "-"))
    model, consumed, total = Bigrams(), 0, run.train_iters or 0
    for iteration in range(1, total + 1):
        report("Training a bigram model", iteration, total)
        started, batch = time.perf_counter(), run.batch(iteration)
        loss, gradient = model.step(batch)
        consumed += len(batch)
        lines.append(
            f" iteration {iteration:8}/{total:8} | consumed samples: {consumed:12} | "
            f"consumed tokens: {consumed * (batch.shape[1] - 1):12} | "
            f"elapsed time per iteration (s): {time.perf_counter() - started:.3f} | "
            f"global batch size: {len(batch):5} | lm loss: {loss:.6E} | grad norm: {gradient:.3f} |"
        )
    return "\n".join(lines) + "\n"
