"""What `triage` advises after a NaN must work when it is followed."""

import pytest

from support import cli
from written_logs import FATAL, append, job, lines

MESSAGE = "(message='found NaN in local forward loss calculation')"
pytestmark = pytest.mark.usefixtures("here")


def saved(iteration):
    return f"  successfully saved checkpoint from iteration {iteration} to ckpt\n"


def raised(iteration):
    where = f"Rank 2, node a, device 2, iteration {iteration}"
    return f"RuntimeError: {where}: Unexpected result nan {MESSAGE}\n"


def rerun(iteration):
    return f"Unexpected result nan on rank 2 at iteration #{iteration} invocation #1 {MESSAGE}\n"


def triage(log):
    return cli("triage --json --trainer megatron --trainer-version 0.16", log).json


@pytest.mark.parametrize(
    ("ending", "checkpoint", "flag"),
    [
        (rerun(21) + saved(20), 20, "--rerun-mode disabled"),
        (rerun(21), 10, None),
        (saved(20) + raised(21), 20, None),
    ],
)
def test_only_a_checkpoint_for_a_rerun_needs_reruns_off(ending, checkpoint, flag):
    found = triage(append(job(), lines(1, 10), saved(10), lines(11, 20), ending))
    assert found["checkpoint"] == checkpoint
    assert found["resume_flag"] == flag


def test_a_checkpoint_that_a_later_job_deleted_is_not_named():
    deleted = "  successfully deleted checkpoint from iteration      20 at ckpt\n"
    append(job(), lines(1, 10), saved(10), lines(11, 20), saved(20))
    log = append(job(20), lines(21, 30), saved(30), deleted)
    assert cli("info --json", log).json["checkpoints"] == [10, 30]


def test_only_the_last_few_checkpoints_may_be_kept():
    append(job(keep_last_n_checkpoints=2))
    for iteration in (10, 20, 30):
        log = append(lines(iteration - 9, iteration), saved(iteration))
    assert cli("info --json", log).json["checkpoints"] == [20, 30]


@pytest.mark.parametrize(
    ("evaluated", "report", "iteration", "stream"),
    [
        (False, raised(200), 200, "valid"),
        (False, FATAL, 200, "valid"),
        (True, raised(201), 201, "train"),
        (True, FATAL, 201, "train"),
    ],
)
def test_a_nan_is_put_in_the_stream_that_was_being_read(evaluated, report, iteration, stream):
    text = lines(1, 200)
    if not evaluated:
        text = text[: text.rindex("validation loss")]
    failure = triage(append(job(), text, report))["failure"]
    assert (failure["iteration"], failure["stream"]) == (iteration, stream)
