import gzip
import math
import random
from pathlib import Path

import pytest

from batchlens.analysis.spikes import find_spikes
from batchlens.common import limits
from batchlens.errors import DataError
from batchlens.sources.logs import log_file
from batchlens.sources.logs.follower import LogFollower, read_logs
from support import DATA, refusal, windows

pytestmark = pytest.mark.usefixtures("here")
FIELD = Path(__file__).parents[2] / "field" / "data"
START, END = "-------- arguments --------\n", "-------- end of arguments --------\n"
NAN = "found NaN in local forward loss calculation"
BIGSCIENCE = DATA / "logs/bigscience-rampup.log"


def row(name, value):
    return f"  {name + ' ':.<49} {value}\n"


def arguments(**rows):
    return START + "".join(row(*pair) for pair in ({"seed": 1} | rows).items()) + END


def line(iteration, loss="lm loss: 2.0E+00 | ", overflows=0):
    return (
        f" iteration {iteration:8}/     100 | consumed samples: {8 * iteration:12} | "
        f"learning rate: {iteration}.0E-04 | decoupled learning rate: 9.0E+00 | {loss}"
        f"grad norm: 0.5 | number of skipped iterations: {overflows:3} | "
        "number of nan iterations:   0 |\n"
    )


def lines(first, last, step=1):
    return "".join(map(line, range(first, last + 1, step)))


def loaded(iteration):
    return f"  successfully loaded checkpoint from c at iteration {iteration}\n"


def read(*texts):
    Path("a").write_text("".join(texts))
    return read_logs([Path("a")])


def append(text, name="a"):
    with open(name, "ab") as file:
        file.write(text.encode() if isinstance(text, str) else text)


def iterations(log):
    return log.curve.iteration.tolist()


@pytest.mark.parametrize("chunk", [61, 2**20])
@pytest.mark.parametrize("length", [1023, 1024, 1025, 2048, 5000])
def test_pieces_are_joined_across_other_ranks(length, chunk, monkeypatch):
    monkeypatch.setattr(log_file, "CHUNK", chunk)
    value = "".join(random.Random(0).choices("ab 1", k=length - len(row("data_path", "")))) + "z"
    pieces = [
        f" 0: {text[at : at + 1024]}\n10: {'x' * 1024}\n 1: noise\n10: y\n"
        for text in arguments(data_path="z" + value[1:], split=9).splitlines()
        for at in range(0, len(text), 1024)
    ]
    expected = {"seed": "1", "data_path": "z" + value[1:], "split": "9"}
    assert read(*pieces).jobs[0].arguments == expected


def test_fields_with_equals_signs():
    curve = read_logs([FIELD / "forks/equals.log"]).curve
    assert [column[24] for column in curve[:3]] == [25, 200, 7.5]
    assert curve.gradient[0] == 0.5
    assert curve.learning_rate[0] == pytest.approx(0.001)


def test_the_learning_rate_is_not_the_decoupled_one():
    assert read(lines(1, 2)).curve.learning_rate.tolist() == pytest.approx([1e-4, 2e-4])


@pytest.mark.parametrize("glued", [1, 150, 299])
def test_two_iterations_on_one_line(glued):
    log = read(lines(1, glued)[:-1], lines(glued + 1, 300))
    assert iterations(log) == list(range(1, 301))


@pytest.mark.parametrize(
    ("odd", "peaks"),
    [
        (line(31, loss=""), [(31, math.inf)]),
        (line(31, loss="", overflows=1), []),
        (line(31, loss="lm loss: 2.0[rank1] said so | "), []),
        (line(31)[:90] + "\n", []),
        (line(31, loss="") + line(31), []),
    ],
    ids=["left out", "overflow", "damaged", "cut", "known to another rank"],
)
def test_a_line_without_a_loss(odd, peaks):
    spikes = find_spikes(read(lines(1, 30), odd, lines(32, 40)))
    assert [(spike.peak, spike.loss) for spike in spikes] == peaks


def test_a_log_that_never_prints_a_loss_has_no_nan():
    log = read(*(line(i, loss="") for i in range(1, 40)))
    assert not any(map(math.isinf, log.curve.loss))


def test_a_job_that_is_nan_from_its_first_line():
    log = read(lines(1, 30), loaded(30), line(31, loss=""), line(32, loss=""))
    assert [spike.onset for spike in find_spikes(log)] == [31]


@pytest.mark.parametrize(
    ("ending", "value"),
    [
        ("", "?"),
        ("[rank3]: hello\n34\n" + END, "?"),
        ("\nWARNING: hello\n34\n" + END, "?"),
        ("[2031-01-01] a new job\n", "?"),
        ("\n", "12"),
        ("\n3\n" + END, "?"),
        ("\nWARNING: hello\n" + END, "12"),
    ],
)
def test_a_row_cut_between_digits(ending, value):
    log = read(START, row("seed", 12)[:-1], ending)
    assert log.jobs[0].arguments["seed"] == value


def test_a_cut_seed_is_asked_for():
    text = BIGSCIENCE.read_text()
    Path("a").write_text(text.replace(row("seed", 42), row("seed", "4[rank1]: hello\n2")))
    assert "seed" in refusal("dump a --iteration 1")
    assert windows("a --seed 42 --iteration 1") == windows(BIGSCIENCE, "--iteration 1")


def rerun(iteration, message=NAN, rank=4):
    return (
        f"ERROR:rerun:Unexpected result nan on rank {rank} at iteration #{iteration} "
        f"invocation #1 (message='{message}')\n"
    )


ASSERTED = f"AssertionError: Rank 3: {NAN}. Device: 3, node: n1\n"
NO_RANK = (
    f"Unexpected result nan at a.py line 170, invokation #1 at iteration #8 (message='{NAN}')\n"
)
VERDICT = "Rank 6, node n1, device 6: First rerun: unexpected result is reproducible\n"
INFINITE = (
    "Rank 5, node n1, device 5, iteration 8: Unexpected result inf "
    "(message='found Inf in local grad norm for bucket #0')\n"
)


@pytest.mark.parametrize(
    ("head", "printed", "expected"),
    [
        (arguments(log_interval=1), ASSERTED, (8, 3, "nan", True)),
        (arguments(log_interval=7), ASSERTED, (None, 3, "nan", True)),
        (arguments(), INFINITE * 2, (8, 5, "inf", True)),
        (arguments(), NO_RANK, (8, None, "nan", True)),
        (arguments(), NO_RANK + VERDICT, (8, 6, "nan", True)),
        (arguments(), rerun(8, "Spiky loss"), (8, 4, "spiky-loss", False)),
        (arguments(), rerun(8, "found unexpected large grads"), (8, 4, "large-grads", False)),
        (arguments(use_mup=False), rerun(9), (8, 4, "nan", True)),
        ("> Megatron-Core version ..... 0.19.1\n", rerun(9), (8, 4, "nan", True)),
        ("", rerun(9), (8, 4, "nan", True)),
        ("", rerun(8), (8, 4, "nan", True)),
    ],
)
def test_failures(head, printed, expected):
    assert read(head, lines(1, 7), printed).failures == [(*expected, 1, "train")]


@pytest.mark.parametrize(("release", "expected"), [("0.13", (17, 5)), ("0.19", (8, 4))])
def test_failures_that_the_trainer_printed(release, expected):
    log = read_logs([FIELD / f"trainers/stopped-{release}.log"])
    assert log.failures == [(*expected, "nan", True, 1, "train")]
    assert log.final_failure == log.failures[0]


def test_a_job_that_fails_before_its_first_line():
    log = read(arguments(), lines(1, 7), arguments(), loaded(5), rerun(6))
    assert log.final_failure == (6, 4, "nan", True, 2, "train")


@pytest.mark.parametrize(
    "ending", [rerun(8, "Spiky loss"), rerun(8) + loaded(5) + line(6), rerun(8) + line(8)]
)
def test_a_failure_that_does_not_end_the_run_is_not_final(ending):
    assert read(arguments(), lines(1, 7), ending).final_failure is None


def saved_and_evaluated(iteration, loss):
    return (
        f"  successfully saved checkpoint from iteration {iteration:7} to c [ t 1/1, p 1/1 ]\n"
        f" validation loss at iteration {iteration} | lm loss value: {loss} | lm loss PPL: 9 | \n"
    )


def test_what_a_rollback_undid_is_left_out():
    first = [lines(i - 9, i) + saved_and_evaluated(i, 3.0) for i in (10, 20, 30)]
    log = read(*first, loaded(10), lines(11, 25), saved_and_evaluated(25, 2.0))
    assert log.checkpoints == [10, 25]
    assert list(zip(*log.validation, strict=True)) == [(10, 3.0), (25, 2.0)]
    assert log.logged_until == 25


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("  successfully saved checkpoint at iteration      10 to c\n", [10]),
        ("  successfully saved local checkpoint from iteration      10\n", [10]),
        ("  successfully saved checkpoint at iteration      1", []),
        ("[INFO] Saving model checkpoint: c/global_step10/mp_rank_00_model_states.pt\n", [10]),
        ("[Torch] Loading checkpoint from c/global_step10/mp_rank_00_model_states.pt\n", []),
        ("saving checkpoint at iteration 10 to c\n[Torch] Saved c/global_step10/a.pt\n", []),
    ],
)
def test_checkpoint_lines(printed, expected):
    assert read(lines(1, 10), printed).checkpoints == expected


@pytest.mark.parametrize(
    "when",
    [
        "loss at iteration 100 on {long} set",
        "loss at iteration 100 on 64-sample draw from {long} set",
        "loss at the end of training for {short} data",
        "results at the end of training for {short} data",
    ],
)
def test_the_closing_evaluation_counts_and_the_test_does_not(when):
    test = f" validation {when.format(long='test', short='test')} | lm loss value: 7.0 | \n"
    valid = f" validation {when.format(long='validation', short='val')} | lm loss value: 3.0 | \n"
    log = read(lines(1, 100), test, valid)
    assert list(zip(*log.validation, strict=True)) == [(100, 3.0)]


@pytest.mark.parametrize(
    ("printed", "name", "expected"),
    [
        ("> building train, validation, and test datasets ...", "dataset_kind", ""),
        ("building train, validation, and test datasets for T5 ...", "dataset_kind", "T5"),
        ("g++ -o helpers_cpp.cpython-312-aarch64-linux-gnu.so", "cpu", "arm"),
        ("g++ -o helpers.cpython-38-x86_64-linux-gnu.so", "cpu", "x86"),
        ("fused.cpython-38-x86_64-linux-gnu.so", "cpu", None),
        ("/bin/python3.6 -o helpers.cpython-312-x86_64-linux-gnu.so", "python", "3.12"),
        ("/bin/python3.6 /lib/python3.10/site-packages/a.py", "python", "3.10"),
        ("Exiting during evaluation, timelimit reached", "cut_in_evaluation", True),
        ("Let split_matrix = [(0, 1)]", "signs", {"split_matrix"}),
        ("> building indices for blendable datasets ...", "signs", {"builds_blend"}),
        ("> size of blendable dataset: 9 samples", "signs", {"blend_size"}),
        ("loss at iteration 9 on validation set | a value: 1 |", "signs", {"closing_on_set"}),
        ("loss at iteration 9 on 8-sample draw from validation set | a value: 1 |", "signs", set()),
    ],
)
def test_what_a_job_tells_of_its_trainer(printed, name, expected):
    assert getattr(read(arguments(), printed, "\n", line(1)).jobs[0], name) == expected


@pytest.mark.parametrize("pack", [str.encode, lambda text: gzip.compress(text.encode())])
def test_a_log_followed_in_random_pieces(pack):
    chance = random.Random(0)
    Path("a").write_bytes(pack(arguments() + line(1)))
    follower = LogFollower([Path("a")])
    log = follower.read()
    rest = pack(lines(2, 30) + arguments(seed=77) + loaded(20) + lines(21, 40) + rerun(41))
    while rest:
        size = chance.randrange(1, 90)
        append(rest[:size])
        rest, log = rest[size:], follower.poll() or log
    assert [job.lines.iteration.tolist() for job in log.jobs] == [
        list(range(1, 31)),
        list(range(21, 41)),
    ]
    assert log.jobs[1].arguments == {"seed": "77"}
    assert log.final_failure == (41, 4, "nan", True, 2, "train")


def test_an_unfinished_line_waits():
    follower = read(lines(1, 3), line(4)[:60]).follower
    append(line(4)[60:80])
    assert follower.poll() is None
    assert iterations(follower.read()) == [1, 2, 3]
    append(line(4)[80:])
    assert follower.poll().curve.loss.tolist() == [2.0] * 4


def test_an_earlier_result_does_not_grow():
    log = read(lines(1, 3))
    append(line(4))
    log.follower.poll()
    assert iterations(log) == [1, 2, 3]


def test_a_log_that_is_renamed_and_created_anew():
    follower = read(lines(1, 3)).follower
    append(line(4))
    Path("a").rename("a.1")
    assert iterations(follower.poll()) == [1, 2, 3, 4]
    assert follower.poll() is None
    append(line(5), "a.1")
    append(lines(6, 20))
    assert iterations(follower.poll()) == list(range(1, 21))


@pytest.mark.parametrize("last", [4, 6, 20])
def test_a_log_that_is_truncated(last):
    follower = read(lines(1, 3)).follower
    Path("a").write_text(lines(4, last))
    assert iterations(follower.poll()) == list(range(1, last + 1))


def test_the_follower_goes_on_after_the_beginning(monkeypatch):
    monkeypatch.setattr(log_file, "CHUNK", 5000)
    text = lines(1, 99)
    Path("a").write_text(text)
    log = read_logs([Path("a")], beginning_only=True)
    assert not log.complete
    Path("a").write_text("x" * 500 + text[500:])  # Only a second reading would see this.
    assert iterations(log.follower.poll()) == list(range(1, 100))


def test_a_gzip_that_unpacks_without_bound(monkeypatch):
    monkeypatch.setattr(limits, "DENSE_LOG_BYTES", 2**22)
    member = gzip.compress(line(1).encode() * 10_000)
    Path("a").write_bytes(member)
    assert iterations(read_logs([Path("a")])) == [1]
    Path("a").write_bytes(member * 1000)
    with pytest.raises(DataError, match="100 times its size"):
        read_logs([Path("a")])


def test_a_gzip_with_a_damaged_end_gives_what_came_before():
    Path("a").write_bytes(gzip.compress(lines(1, 3).encode())[:-8] + b"not this")
    assert iterations(read_logs([Path("a")])) == [1, 2, 3]


def test_a_huge_line_of_iterations():
    assert iterations(read("iteration 1/9 | " * 200_000)) == [1]
