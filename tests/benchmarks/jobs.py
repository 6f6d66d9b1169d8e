"""A run of 600 jobs, each of which left a log and ran a little past its last checkpoint."""

from benchmarks.measuring import batchlens, judge
from support import CORPORA
from written_logs import job, lines

_JOBS, _EACH = 600, 20


def run(folder):
    (folder / "corpora").symlink_to(CORPORA)
    for name, own_seeds in ("one order", False), ("a seed for each job", True):
        logs = folder / name
        logs.mkdir()
        for number in range(_JOBS):
            (logs / f"{number}.out").write_text(_log(number, number if own_seeds else 42))
        cost = batchlens("stats --no-windows", logs)
        judge(f"stats of {_JOBS} jobs, {name}", cost.cpu_seconds, " CPU s", "<", 5)


def _log(number, seed):
    planned = _JOBS * _EACH
    after = number * _EACH
    saved = after + _EACH
    return (
        job(after, save="ckpt", load="ckpt", train_iters=planned, seed=seed)
        + f"datetime: 2026-03-01 {number // 60:02}:{number % 60:02}:00\n"
        + lines(after + 1, saved, planned=planned)
        + f"  successfully saved checkpoint from iteration {saved} to ckpt\n"
        + lines(saved + 1, min(saved + 3, planned), planned=planned)
    )
