from pathlib import Path

import numpy as np
import pytest

from support import cli, dump, windows
from written_logs import OTHER_WEIGHTS, job, lines

pytestmark = pytest.mark.usefixtures("here")


def test_dump_crosses_a_restart_that_changes_the_order():
    Path("old.log").write_text(job() + lines(1, 30))
    Path("new.log").write_text(job(data_path=OTHER_WEIGHTS) + lines(1, 30))
    restart = job(20, data_path=OTHER_WEIGHTS) + lines(21, 30)
    Path("both.log").write_text(job() + lines(1, 20) + restart)
    for rank in ("", "--dp-rank 1"):
        expected = dump("old.log --range 19 20", rank) + dump("new.log --range 21 23", rank)
        assert dump("both.log --range 19 23", rank) == expected
    assert "40 windows" in cli("dump both.log --range 19 23 --output-file a.npy").err
    assert np.load("a.npy").tolist() == windows("both.log --range 19 23")


def test_nemos_evaluations_can_be_asked_for_up_to_its_last_iteration():
    run = (
        "--trainer nemo --paths corpora/web --seq-length 16 --max-steps 20 --val-check-interval 7 "
        "--limit-val-batches 1 --stream valid"
    )
    assert {record["iteration"] for record in dump(run, "--range 1 20")} == {7, 14}
    assert cli("dump", run, "--range 1 21").status == 2
