"""A trainer that is started again and again, and the files that its jobs leave.

It keeps its own record of what each job read, and shares no code with what is tested.
"""

import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import written_logs

PLANNED, SAVE_EVERY = 400, 10
FIRST_START = datetime(2026, 3, 1)


@dataclass
class Job:
    number: int
    settings: dict
    after: int
    last: int
    reads: dict
    """By iteration, for its whole line: the job that ran it, and the first sample of its batch."""
    saves: list = field(default_factory=list)
    fails: bool = False

    @property
    def started(self):
        return FIRST_START + timedelta(hours=self.number)

    def consumed_after(self, iteration):
        job, first = self.reads[iteration]
        return first + job.settings["global_batch_size"]

    def header(self):
        text = written_logs.job(self.after, **self.settings)
        return f"{text}[after megatron is initialized] datetime: {self.started} \n"

    def line(self, iteration):
        time = self.started + timedelta(seconds=iteration)
        loss = 2 + (iteration * 7 + self.number) % 10 / 1000
        if iteration % self.settings["log_interval"]:
            return ""
        return (
            f" [{time}] iteration {iteration:8}/{PLANNED:8} | consumed samples: "
            f"{self.consumed_after(iteration):12} | lm loss: {loss:.6E} | grad norm: 0.500 |\n"
        )

    def save(self, iteration):
        saved = f"  successfully saved checkpoint from iteration {iteration:7} to ckpt\n"
        return saved if iteration in self.saves else ""

    def failure(self):
        error = (
            f"RuntimeError: Rank 1, node n0, device 1, iteration {self.last + 1}: Unexpected "
            "result nan (message='found NaN in local forward loss calculation')\n"
        )
        return error if self.fails else ""

    @property
    def iterations(self):
        return range(self.after + 1, self.last + 1)

    def whole_log(self):
        return [self.header(), *(self.line(i) + self.save(i) for i in self.iterations)]


def train(chance: random.Random, count: int) -> list[Job]:
    jobs, on_disk = [], {}
    log_interval = chance.choice([1, 1, 2])
    for number in range(1, count + 1):
        after = max(on_disk, default=0)
        if on_disk and chance.random() < 0.5:
            after = chance.choice([0, *on_disk])
        parent = on_disk.get(after)
        settings = {"seed": 42, "global_batch_size": 8, "train_iters": PLANNED}
        settings |= parent.settings if parent else {"save": "ckpt", "load": "ckpt"}
        settings["log_interval"] = log_interval
        if chance.random() < 0.3:
            settings["global_batch_size"] = chance.choice([8, 16])
        if chance.random() < 0.5:
            settings["seed"] = chance.randrange(100)
        if chance.random() < 0.3:
            settings["data_path"] = written_logs.OTHER_WEIGHTS
        reads = {i: parent.reads[i] for i in range(1, after + 1)}
        job = Job(number, settings, after, after + chance.choice([4, 5, 10, 17, 30, 34]), reads)
        for iteration in job.iterations:
            reads[iteration] = job, job.consumed_after(iteration - 1) if iteration > 1 else 0
            if iteration % SAVE_EVERY == 0:
                job.saves.append(iteration)
                on_disk[iteration] = job
        job.fails = chance.random() < 0.3
        jobs.append(job)
    return jobs


def write_files(chance: random.Random, jobs: list[Job], folder: Path) -> list[Path]:
    """Write the logs as some cluster would, under names that tell nothing of the order."""
    folder.mkdir()
    names = iter(chance.sample(range(1000), 200))
    shared = {name: folder / f"{next(names)}.log" for name in ("requeued", "first", "last")}

    def append(path, parts):
        with path.open("a") as file:
            file.writelines(parts)

    by_node = chance.random() < 0.3
    for job in jobs:
        own = folder / f"{next(names)}.out"
        layout = "nodes" if by_node else chance.choice(["own", "requeued", "ranks", "tee", "cut"])
        whole = job.whole_log()
        if layout in ("nodes", "ranks"):
            first, last = own, folder / f"{next(names)}.out"
            if layout == "nodes":
                first, last = shared["first"], shared["last"]
            append(first, [job.header(), *map(job.save, job.iterations)])
            append(last, [*map(job.line, job.iterations), job.failure()])
        elif layout == "requeued":
            append(shared["requeued"], [*whole, job.failure()])
        elif layout == "cut":
            append(own, whole[:2])
            append(own.with_suffix(".out.1"), [*whole[2:], job.failure()])
        else:
            append(own, whole)
            append(own.with_suffix(".err"), [job.failure()])
            if layout == "tee":
                append(folder / f"{next(names)}.log", whole[: chance.randrange(1, len(whole) + 1)])
                append(folder / f"{next(names)}.log", whole[chance.randrange(1, len(whole) - 1) :])
    files = sorted(folder.iterdir())
    chance.shuffle(files)
    return files
