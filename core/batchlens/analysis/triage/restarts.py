"""What a job did differently from the job before it."""

import re
from collections import Counter
from pathlib import PurePath

from batchlens.common.phrases import distinct_names, listed, percent
from batchlens.config.missing import known
from batchlens.run.job import Job
from batchlens.run.replacements import replaced_corpora
from batchlens.sources.logs.logged_job import LoggedJob

_RATE = re.compile(r"(^|_)lr($|_)|learning_rate|opt_param_scheduler")
_OPTIMIZER = re.compile(
    r"adam|optimizer$|weight_decay|clip_grad|gradient_clipping|dropout|loss_scale$|loss_coeff"
    r"|^(fp16|bf16|fp8.*|precision)$"
)
_RANKS = re.compile(r"^world_size$|parallel_size$")
_BATCHES = re.compile(r"batch_size$|^seq_length$|^seed$|^split$|^dataloader_type$|tokenizer")
_MATTERS = _RATE, _OPTIMIZER, _RANKS, _BATCHES
_NOT_LOADED = {"no_load_optim": "True", "load_optim": "False", "finetune": "True"}
_VALUE_CHARACTERS = 24
_CHANGES_SHOWN, _CORPORA_SHOWN = 6, 4
_LEAST_MOVED = 0.005  # Of the whole mixture.


def changes_in(job: LoggedJob) -> list[str]:
    """Return a phrase for each change that can move the loss, the likeliest first."""
    phrases = []
    for name, value in job.arguments.items():
        if _NOT_LOADED.get(_last_word(name)) == value:
            phrases.append(f"the optimizer's state not loaded ({name} {value})")
    changed = job.changed_arguments
    for pattern in _MATTERS:
        for name in [name for name in changed if pattern.search(_last_word(name))]:
            phrases.append(_change(name, *changed.pop(name)))
    if len(phrases) > _CHANGES_SHOWN:
        phrases[_CHANGES_SHOWN:] = [f"{len(phrases) - _CHANGES_SHOWN} more"]
    return phrases


def _last_word(name: str) -> str:
    return name.rpartition(".")[2]


def _change(name: str, old: str, new: str) -> str:
    values = f"{name} {old} → {new}"
    if max(len(old), len(new)) > _VALUE_CHARACTERS:
        return f"another {name}"
    if _last_word(name) in ("lr", "learning_rate"):
        return f"another learning rate ({values})"
    if _RANKS.search(_last_word(name)):
        return f"other ranks ({values})"
    return values


def mixture_change(before: Job, job: Job) -> str:
    """Return the shares that moved most, or nothing if the mixture is the same."""
    old, new = _shares(before), _shares(job)
    if not (old and new) or replaced_corpora(before, job):
        return ""
    names = _names([*old, *new], has_twins=any(map(_has_twins, (old, new))))
    old, new = _renamed(old, names), _renamed(new, names)
    moves = {name: abs(new.get(name, 0) - old.get(name, 0)) for name in old | new}
    if sum(moves.values()) < 2 * _LEAST_MOVED:
        return ""
    moved = sorted((name for name in moves if moves[name]), key=lambda name: -moves[name])
    phrases = [f"{n} {percent(old.get(n, 0))} → {percent(new.get(n, 0))}" for n in moved]
    return listed(phrases, _CORPORA_SHOWN)


def _shares(job: Job) -> dict[str, float]:
    corpora = known(job.plan.streams["train"].corpora) or ()
    weights = [corpus.weight for corpus in corpora]
    paths = [corpus.path for corpus in corpora]
    dataset = known(job.datasets.dataset("train")) if None in weights else None
    if dataset:  # Their sizes decide.
        weights, paths = list(dataset.shares), [part.listed.path for part in dataset.parts]
    sizes = [1.0 if weight is None else weight for weight in weights]
    total = sum(sizes) or 1
    shares: dict[str, float] = {}
    for path, size in zip(paths, sizes, strict=True):
        shares[path] = shares.get(path, 0) + size / total
    return shares


def _has_twins(shares: dict[str, float]) -> bool:
    return max(Counter(PurePath(path).name for path in shares).values()) > 1


def _names(paths: list[str], has_twins: bool) -> dict[str, str]:
    """A corpus that only moved to another folder is the same one, if names tell them apart."""
    if has_twins:
        return distinct_names(paths)
    return {path: PurePath(path).name for path in paths}


def _renamed(shares: dict[str, float], names: dict[str, str]) -> dict[str, float]:
    return {names[path]: share for path, share in shares.items()}
