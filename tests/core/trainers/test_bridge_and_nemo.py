"""Each release's traps, against the rules done the slow way."""

import math

import numpy as np
import pytest

from batchlens.analysis.triage.skip_flag import skip_for
from batchlens.run.run import Run
from batchlens.sources.arguments import parse_arguments
from batchlens.sources.inputs import Inputs
from reference import batch_sizes, blend_choices, packed_windows, randperm
from support import CORPORA, DATA, case, cli, dump, read_corpus, refusal, windows

pytestmark = pytest.mark.usefixtures("in_data")

BRIDGE = (
    "--trainer bridge --data-path corpora/web --split 80,15,5 --seq-length 16 --seed 5 "
    "--global-batch-size 8 --micro-batch-size 2 --data-parallel-size 2 --eval-iters 2 "
    "--eval-interval 5"
)
NEMO = "--trainer nemo --seq-length 16 --max-steps 20"


def part(name, shares, request, seed, length=16):
    documents = read_corpus(CORPORA / name)
    start, stop = (round(share * len(documents)) for share in shares)
    return packed_windows(documents[start:stop], request, length, seed, 0.8)[0]


def ids_by_iteration(*words):
    found = {}
    for record in dump(*words):
        found.setdefault(record["iteration"], []).append(record["sample"])
    return found


def skip_of(run):
    return skip_for(Run(Inputs.read(parse_arguments(run.split()))), [7])


def cyclic_ids(length, micro, ranks):
    """Sharded, pass after pass."""
    bucket = length // (micro * ranks) * micro
    for number in range(9):
        order = randperm(bucket, number)
        for start in range(0, bucket, micro):
            for rank in range(ranks):
                yield from (rank * bucket + place for place in order[start : start + micro])


@pytest.mark.parametrize("release", ["0.2", "0.3", "0.4", "0.5", "0.6"])
def test_bridge_skips_and_ramp_up(release):
    is_early = release < "0.5"
    sizes = batch_sizes(14, 8, (4, 4, 20) if is_early else None)
    skipped = {4, 10} if is_early else {3, 9}
    expected = {
        i: list(range(sum(sizes[: i - 1]), sum(sizes[:i])))
        for i in range(1, 15)
        if i not in skipped
    }
    run = f"{BRIDGE} --trainer-version {release} --train-iters 14 --rampup-batch-size 4 4 20"
    assert ids_by_iteration(run, "--iterations-to-skip 3 9 --iteration-range 1 14") == expected
    assert windows(run, "--sample-id-range 0 40") == part("web", (0, 0.8), 14 * 8, 5)[:40]


@pytest.mark.parametrize(
    ("flags", "after", "size", "micro"),
    [
        ("--trainer-version 0.1", [5, 10, 12], 8, 2),
        ("--trainer-version 0.4 --iterations-to-skip 4 --full-validation", [10, 12], 8, 2),
        (
            "--start-eval-at-iter 7 --eval-global-batch-size 6 --eval-micro-batch-size 1",
            [10, 12],
            6,
            1,
        ),
    ],
)
def test_bridge_evaluations_are_cyclic(flags, after, size, micro):
    run = f"{BRIDGE} --train-iters 12 {flags} --seq-length 128 --stream valid"
    stream = part("web", (0.8, 0.95), 3 * 2 * size, 5, 128)
    drawn = cyclic_ids(len(stream), micro, 2)
    expected = [(i, stream[next(drawn)]) for i in after for _ in range(2 * size)]
    assert [(r["iteration"], r["tokens"]) for r in dump(run, "--iteration-range 1 12")] == expected


def test_bridge_ignores_a_step_schedule_and_takes_its_own_keys():
    plain = f"{BRIDGE} --train-iters 9 --iteration-range 1 9"
    assert windows(plain, "--step-batch-size-schedule '0:4 1K:8'") == windows(plain)
    own = plain.replace("--seed", "--random-seed").replace("--seq-length", "--sequence-length")
    assert windows(own) == part("web", (0, 0.8), 72, 5)[:72]


def test_bridge_takes_samples_beside_the_iterations_that_they_give():
    run = f"{BRIDGE} --train-samples 1300 --iteration 1"
    assert windows(run, "--train-iters 162") == part("web", (0, 0.8), 1300, 5)[:8]
    assert "cannot be given together" in refusal("dump", run, "--train-iters 100")


def test_bridge_without_an_interval_requests_nothing_and_evaluates_once():
    run = BRIDGE.replace("--eval-interval 5", "--no-eval-interval --train-iters 900 --stream valid")
    stream = part("web", (0.8, 0.95), 0, 5)
    drawn = cyclic_ids(len(stream), 2, 2)
    assert windows(run, "--iteration-range 1 900") == [stream[next(drawn)] for _ in range(16)]


@pytest.mark.parametrize(("release", "value"), [("0.4", 6), ("0.5", 7)])
def test_the_skip_flag_counts_as_the_release_does(release, value):
    run = f"{BRIDGE} --train-iters 30 --trainer-version {release}"
    skip = skip_of(run)
    assert skip.flag == f"--iterations-to-skip {value}"
    assert f"train.iterations_to_skip=[{value}]" in skip.remark
    assert list(ids_by_iteration(run, skip.flag, "--iteration-range 6 8")) == [6, 8]


@pytest.mark.parametrize(
    "run", [f"{NEMO} --paths corpora/web", f"{BRIDGE} --train-iters 30 --trainer-version 0.1"]
)
def test_a_trainer_without_a_skip_flag_says_so(run):
    assert "has no flag that skips" in skip_of(run).remark


def test_what_bridge_assumes():
    def assumed(run):
        return str(cli("info --json", run).json["assumptions"])

    assert "--trainer-version" in assumed(f"{BRIDGE} --train-iters 30 --iterations-to-skip 3")
    no_ranks = BRIDGE.replace("--data-parallel-size 2", "--train-iters 30")
    assert "--data-parallel-size" in assumed(no_ranks)


@pytest.mark.parametrize("release", ["2.0", "2.1", "2.2", "2.7"])
def test_nemo_blend_sizes_and_defaults(release):
    weights = [0.7, 0.3]
    if release < "2.2":
        sizes = requests = [math.ceil(160 * weight * 1.005) for weight in weights]
    else:
        sizes = [math.ceil(160 * weight) for weight in weights]
        requests = [math.ceil(size * 1.005) for size in sizes]
    parts = [part(n, (0, 0.9), r, 1234) for n, r in zip(("web", "wiki"), requests, strict=True)]
    expected = [parts[k][n] for k, n in blend_choices(weights, sum(sizes))]
    run = f"{NEMO} --trainer-version {release} --paths 7 corpora/web 3 corpora/wiki"
    assert windows(run, f"--sample-id-range 0 {sum(sizes)}") == expected
    assert "past the end" in refusal("dump", run, f"--sample {sum(sizes)}")
    assert windows(run, "--iteration 3") == expected[16:24]


def test_nemo_requests():
    run = f"{NEMO} --paths 5 corpora/wiki --val-check-interval 7 --limit-val-batches 2"
    for flags, stream, shares, request in [
        ("", "train", (0, 0.9), 160),
        ("--num-train-samples 700", "train", (0, 0.9), 700),
        ("", "valid", (0.9, 0.95), 3 * 16),
        ("--num-train-samples 700", "valid", (0.9, 0.95), (87 // 7 + 1) * 16),
        ("--num-val-samples 99", "valid", (0.9, 0.95), 99),
        ("--limit-test-batches 4.4", "test", (0.95, 1), 35),
    ]:
        expected = part("wiki", shares, request, 1234)
        asked = f"{flags} --stream {stream} --sample-id-range 0 {len(expected)}"
        assert windows(run, asked) == expected, asked


def test_nemo_evaluations_all_read_the_same_samples_and_none_closes_the_run():
    run = f"{NEMO} --data-path corpora/web --eval-interval 7 --eval-iters 2 --stream valid"
    assert ids_by_iteration(run, "--iteration-range 1 14") == {7: [*range(16)], 14: [*range(16)]}
    assert "No evaluation" in refusal("dump", run, "--iteration 20")
    spans = cli("convert --json", run, "--sample 3").json["spans"]
    assert [span["iterations"] for span in spans] == [[7, 7], [14, 14]]


def test_nemo_stops_being_known_where_the_train_stream_runs_out():
    lengths = [len(part(name, (0, 0.9), 0, 1234, 64)) for name in ("code", "wiki")]
    last = sum(lengths) // 8
    run = (
        "--trainer nemo --seq-length 64 --max-steps 500 --paths corpora/code corpora/wiki "
        "--val-check-interval 25 --limit-val-batches 1"
    )
    assert last % 25
    assert len(windows(run, f"--iteration {last}")) == 8
    assert "depends on the restarts" in refusal("dump", run, f"--iteration {last + 1}")
    assert list(ids_by_iteration(run, f"--stream valid --iteration-range 1 {last}")) == [25, last]


def test_nemo_ranks_do_not_change_the_order():
    run = f"{NEMO} --paths corpora/web --micro-batch-size 2 --iteration 2"
    records = dump(run, "--devices 2 --num-nodes 2 --tensor-model-parallel-size 2")
    assert [record["dp_rank"] for record in records] == [0, 0, 1, 1, 0, 0, 1, 1]
    assert np.array_equal([record["tokens"] for record in records], windows(run))


def test_nemo_ignores_the_split_beside_lists_for_each_stream():
    run = f"{NEMO} --train-data-path corpora/wiki --split 1,1,1 --iteration 1"
    assert windows(run) == part("wiki", (0, 1), 160, 1234)[:8]


def test_nemos_step_stands_beside_the_iteration():
    run = f"{NEMO} --paths corpora/web --iteration 5"
    assert cli("convert", run).out == "iteration 5 (global_step 4): --sample-id-range 32 40\n"
    assert cli("convert --json", run).json["spans"][0]["steps"] == [4, 4]
    assert cli("dump", run).out.startswith("=== sample 32, iteration 5 (global_step 4): ")


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (
            f"{BRIDGE} --train-samples 99 --rampup-batch-size 4 4 8 --trainer-version 0.4",
            "needs --train-iters",
        ),
        (f"{BRIDGE} --train-samples 99 --trainer-version 0.1", "no --train-samples"),
        (f"{BRIDGE} --train-iters 9 --trainer-version 0.4 --start-eval-at-iter 2", "0.5"),
        (f"{BRIDGE} --train-iters 9 --eval-context-parallel-size 2 --stream valid", "eval_context"),
        (f"{NEMO} --paths corpora/web --rampup-batch-size 4 4 8", "--rampup-batch-size"),
        (f"{NEMO} --paths corpora/web --dataloader-type cyclic", "--dataloader-type"),
        (f"{NEMO} --paths corpora/web --iterations-to-skip 3", "--iterations-to-skip"),
        (f"{NEMO} --paths corpora/web --num-train-samples 159", "below"),
        (f"{NEMO} --paths corpora/web --num-train-samples 999 --trainer-version 2.0", "2.1"),
        (f"{NEMO} --paths corpora/web --limit-val-batches 1.0 --stream valid", "fraction"),
        (f"{NEMO} --paths corpora/web --stream test", "never reads"),
        (f"{NEMO} --paths msc://profile/web", "--path-map"),
        ("python megatron_gpt_pretraining.py", "NeMo 1"),
    ],
)
def test_refusals(flags, named):
    assert named in refusal("dump", flags, "--iteration 5")


def test_flags_alone_still_point_to_megatron():
    flags = "--trainer-version 0.5 --data-path corpora/web --seq-length 16 --train-iters 3"
    assert cli("info --json", flags).json["trainer"] == "megatron"


def test_a_version_does_not_pass_to_another_trainer():
    run = "runs/bridge-0.6-blend/train.log --trainer megatron"
    found = cli("info --json", run, "--global-batch-size 8").json
    assert found["trainer_version"] == "0.19"


@pytest.mark.parametrize(
    "run", [f"{BRIDGE} --train-iters 30", f"{NEMO} --paths corpora/web"], ids=["bridge", "nemo"]
)
def test_find_and_compare(run):
    tokens = " ".join(map(str, windows(run, "--iteration 4")[1][2:14]))
    (hit,) = cli("find --json", run, "--tokens", [tokens]).json["hits"]
    assert (25, 4) in [(seen["sample"], seen["iteration"]) for seen in hit["seen"]]
    assert "seed" in cli("compare", run, "--to --seed 6").out


@pytest.mark.parametrize("trainer", ["bridge", "nemo"])
def test_megatron_cores_index_maps_serve(trainer):
    flags = case("megatron-core-blend-three")["args"][2:]
    run = [
        *flags,
        "--trainer",
        trainer,
        "--data-cache-path",
        "trainer-caches/megatron-core-blend-three",
    ]
    assert cli("info --json", run).json["provenance"] == "trainer-index-maps"
    assert windows(run, "--iteration 9") == windows(flags, "--trainer megatron --iteration 9")


NEMO_RUN = DATA / "runs/nemo-2.4-defaults"


def nemo_log_without(pattern, folder):
    lines = (NEMO_RUN / "train.log").read_text().splitlines(keepends=True)
    (path := folder / "nemo.log").write_text("".join(x for x in lines if pattern not in x))
    return path


@pytest.mark.parametrize("left_out", ["nothing", "Training epoch"])
def test_a_longer_nemo_run_outgrows_the_logged_requests(left_out, tmp_path):
    run = NEMO_RUN / "checkpoints", nemo_log_without(left_out, tmp_path), "--max-steps 40"
    train, valid = part("wiki", (0, 0.9), 320, 1234, 32), part("wiki", (0.9, 0.95), 80, 1234, 32)
    assert windows(*run, "--iteration 40") == train[312:320]
    assert windows(*run, "--stream valid --sample-id-range 0 80") == valid[:80]


def test_a_logged_request_holds_against_the_checkpoint_of_a_longer_job(tmp_path):
    (context,) = NEMO_RUN.glob("checkpoints/*/context/io.json")
    (longer := tmp_path / "io.json").write_text(context.read_text().replace(": 23,", ": 40,"))
    run = longer, nemo_log_without("Training epoch", tmp_path)
    assert windows(*run, "--iteration 1") == part("wiki", (0, 0.9), 184, 1234, 32)[:8]


def test_a_nemo_log_without_the_builders_line_does_not_default_the_length(tmp_path):
    log = nemo_log_without("Building GPTDataset", tmp_path)
    assert "--seq-length" in refusal("dump", log, "--paths corpora/wiki --iteration 1")


def test_stated_blend_sizes_hold_beside_a_version():
    run = f"{NEMO} --paths 7 corpora/web 3 corpora/wiki --sample 161"
    old = windows(run, "--trainer-version 2.1")
    assert windows(run, "--trainer-version 2.7 --blend-sizes 0.10") == old


def test_a_version_against_the_logs_blend_sizes_is_remarked_on():
    shown = cli("info runs/nemo-2.1-blend/train.log --trainer-version 2.7").out
    assert "blend sizes of Megatron Core 0.10" in shown


@pytest.mark.parametrize("flag", ["--data-args-path", "--per-split-data-args-path"])
def test_a_lost_list_of_corpora_names_its_flag(flag):
    run = f"--trainer megatron {flag} lost.txt --seq-length 8 --train-samples 8 --sample 0"
    assert f"Give {flag}" in refusal("dump", run)
