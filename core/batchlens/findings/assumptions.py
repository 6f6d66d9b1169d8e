"""The reasons why a value had to be assumed. `Finding.taking` adds the flag and the value."""

from batchlens.common.phrases import counted
from batchlens.findings.codes import ASSUMED, UNKNOWN_FLAG
from batchlens.findings.finding import kind


@kind(UNKNOWN_FLAG)
def unknown_flag(flag: str) -> str:
    return flag


@kind(ASSUMED)
def release() -> str:
    return "no source names the release, and another gives other windows"


@kind(ASSUMED)
def processor() -> str:
    return "an ARM machine blends these weights in another order"


@kind(ASSUMED)
def python() -> str:
    return "Python 3.12 and later add up these weights differently"


@kind(ASSUMED)
def ranks() -> str:
    return "no source gives the ranks, and the batches depend on them"


@kind(ASSUMED)
def default() -> str:
    return "the default, as the log holds no arguments"


@kind(ASSUMED)
def second_match(other: str) -> str:
    return f"the path is relative, and {other} is another corpus"


@kind(ASSUMED)
def no_log(first: int, last: int) -> str:
    return (
        f"no log covers iterations {first:,} to {last:,}, so they are shown with this job's "
        f"settings. The logs go on from iteration {last + 1:,}"
    )


# Where a job starts in the valid stream.


@kind(ASSUMED)
def cut_evaluation() -> str:
    return "the job before it ran out of time inside an evaluation"


@kind(ASSUMED)
def unlogged_evaluations() -> str:
    return "the evaluations before this job are in no log"


@kind(ASSUMED)
def inherited_counts() -> str:
    return "the job began with a checkpoint's counts"


# Trainers whose batches follow from the sizes of their files.


@kind(ASSUMED)
def never_resumed() -> str:
    return "with only a config, that the run was never resumed with changes"


@kind(ASSUMED)
def no_checkpoint(last: int) -> str:
    return (
        f"no checkpoint covers iterations 1 to {last:,}, so they are shown with this job's settings"
    )


@kind(ASSUMED)
def ranks_within_batch() -> str:
    return "no source gives the ranks, which decide the order within a batch"


@kind(ASSUMED)
def file_sizes(files: int) -> str:
    return (
        f"no fingerprint or stored order confirms that the {counted(files, 'file')} and their "
        "sizes are as the run saw them, and any other would change every batch"
    )


@kind(ASSUMED)
def release_of_later_epochs() -> str:
    return "no source names the release, and to 0.4 later epochs differ"
