"""OLMo and OLMo-core: recorded runs, and others that a plain simulation writes."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import batchlens
from range_server import RangeServer
from support import DATA, case, cli, digest, dump, refusal, windows
from written_olmo import EOD, Simulation, write_files

pytestmark = pytest.mark.usefixtures("here")
BOTH = pytest.mark.parametrize("trainer", ["olmo", "olmo-core"])
CORE_CONFIG = DATA / "runs/olmo-core-chunks-glob-skip/config.json"
RECIPE = DATA / "runs/olmo-recipe-uint16/recipe.yaml"


def simulation(trainer, **settings):
    return Simulation("run", write_files("data"), trainer, **settings)


def assert_reads(source, run, first, last):
    expected = [window for step in range(first, last + 1) for window in run.batches[step]]
    assert windows(source, "--iteration-range", first, last) == expected


def remove(*patterns):
    for path in [path for pattern in patterns for path in Path("run").glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def edited(source, changes):
    """Copy a config, with some dotted keys changed."""
    keys = yaml.safe_load(source.read_text())
    for dotted, value in changes.items():
        *sections, name = dotted.split(".")
        section = keys
        for each in sections:
            section = section.setdefault(each, {})
        section[name] = value
    Path(source.name).write_text(json.dumps(keys) if source.suffix == ".json" else yaml.dump(keys))
    return source.name


def assumed(source):
    return " ".join(each["why"] for each in cli("info --json", source).json["assumptions"])


# Jobs.


@BOTH
@pytest.mark.parametrize("without", [(), ("*.log",), ("*.log", "train_data", "data*")])
def test_restarts_that_change_the_batch_and_the_ranks(trainer, without):
    run = simulation(trainer).job(13, saves=(5, 11))
    run.job(30, after=11, batch=12, micro=3, ranks=3, saves=(20, 30))
    run.job(60, after=30, batch=10, micro=4, ranks=1, saves=(60,))
    remove(*without)
    assert_reads("run", run, 1, 60)
    assert cli("verify run").status == 0


@BOTH
def test_a_job_that_saved_nothing_has_what_its_log_says(trainer):
    run = simulation(trainer).job(10, saves=(10,))
    changes = {"fast_forward": 2} if trainer == "olmo" else {"batch": 12, "ranks": 3}
    run.job(40, after=10, **changes)
    assert_reads("run", run, 1, 40)


def test_a_job_that_was_rolled_back_keeps_its_own_batches():
    run = simulation("olmo").job(20, saves=(10,))
    undone = run.batches[15]
    run.job(30, after=10, fast_forward=4, saves=(30,))
    assert windows("run --job 1 --iteration 15") == undone
    assert windows("run --iteration 15") == run.batches[15]


@BOTH
def test_a_checkpoint_is_placed_by_those_before_it(trainer):
    run = simulation(trainer).job(9, saves=(9,)).job(30, after=9, batch=12, saves=(30,))
    assert_reads([run.checkpoint(30)], run, 1, 30)


@BOTH
def test_a_stretch_that_misses_its_counters_is_refused_alone(trainer):
    run = simulation(trainer).job(9, saves=(4, 9)).job(40, after=9, batch=12, saves=(20, 40))
    remove("*.log", "step9*")
    for config in Path("run").glob("step*/config.yaml"):  # It would tell where the job began.
        config.write_text(config.read_text().replace("step9-unsharded", "latest"))
    assert "step20" in refusal("dump run --iteration 12")
    assert_reads("run", run, 1, 4)
    assert_reads("run", run, 21, 40)
    assert cli("verify run").status == 1


def test_persistent_workers_are_refused_only_after_the_resumed_epoch():
    workers = {"persistent_workers": True, "num_workers": 2}
    run = simulation("olmo").job(7, saves=(7,), **workers).job(40, after=7, saves=(9,), **workers)
    assert_reads("run", run, 1, 22)
    assert "persistent_workers" in refusal("dump run --iteration 23")


def test_a_fast_forward_from_an_unknown_place_is_refused():
    config = edited(RECIPE, {"fast_forward_batches": 3})
    assert "fast_forward_batches" in refusal("dump", config, "--iteration 20")


def test_the_config_that_a_log_prints_is_enough():
    for number in (1, 2):
        shutil.copy(DATA / f"runs/olmo-resumed-fast-forward/job{number}.log", ".")
    check = case("olmo-resumed-fast-forward")["checks"][0]
    assert digest(windows("job1.log job2.log", check["args"])) == check["sha256"]


def test_a_log_that_has_no_settings_takes_a_config():
    run = simulation("olmo-core").job(30, saves=(30,))
    shutil.copy("run/job1.log", ".")
    shutil.copy("run/step30/config.json", ".")
    shutil.rmtree("run")
    assert "config" in refusal("dump job1.log --iteration 1")
    assert_reads("job1.log config.json", run, 1, 30)


def test_a_damaged_checkpoint_still_gives_its_settings():
    run = simulation("olmo-core").job(30, saves=(30,))
    os.truncate("run/step30/train/rank0.pt", 100)
    assert_reads("run", run, 1, 30)


def test_a_log_gives_the_loss():
    curve = batchlens.open_run(DATA / "runs/olmo-resumed-fast-forward").log.curve
    assert curve.iteration.tolist() == list(range(1, 27))
    assert curve.loss[7:9].tolist() == pytest.approx([10.15, 10.14])


def test_a_growing_log_is_followed():
    simulation("olmo").job(10, saves=(10,))
    log = batchlens.open_run("run").log
    assert log.follower.poll() is None
    with open("run/job1.log", "a") as file:
        file.write("[step=11/60,epoch=0]\n    train/CrossEntropyLoss=1,234\n")
    assert log.follower.poll().curve.loss[-1] == 1234


# Evidence.


@pytest.mark.parametrize("name", [path.stem for path in sorted(DATA.glob("cases/olmo*.json"))])
def test_a_recorded_run_agrees_with_its_records(name, in_data):
    facts, source = case(name)["facts"], case(name)["args"]
    report = cli("verify --json", source).json
    assert [each for each in report["findings"] if each["severity"] == "error"] == []
    assert cli("info --json", source).json["train_iters"] == facts["last_iteration"]


@pytest.mark.parametrize(
    "log", sorted(DATA.glob("runs/olmo*/job1.log")), ids=lambda p: p.parent.name
)
def test_a_recorded_folder_agrees_with_its_logs(log, in_data):
    assert cli("info --json", log.parent).json["provenance"] == "matches-records"


@pytest.mark.parametrize("name", ["olmo-ranks-filter-uint32", "olmo-core-source-mixture"])
def test_the_filter_marks_the_windows_that_the_trainer_masked(name, in_data):
    facts, source = case(name)["facts"], case(name)["args"]
    records = dump(source, "--masks --iteration-range 1", facts["last_iteration"])
    masked = [record for record in records if record["masked"]]
    assert [record["iteration"] for record in masked] == [step for step, _ in facts["masked"]]
    assert [record for record in records if not any(record["loss_mask"])] == masked


@BOTH
@pytest.mark.parametrize("cut", [32, 900])
def test_a_cut_file_is_an_error(trainer, cut):
    simulation(trainer).job(5, saves=(5,))
    os.truncate("data/part-01.npy", 2600 - cut)
    assert "changes every batch" in refusal("dump run --iteration 1")
    assert "other-files" in {each["code"] for each in cli("verify --json run").json["findings"]}


@BOTH
def test_a_missing_file_is_named(trainer):
    simulation(trainer).job(5, saves=(5,))
    os.remove("data/part-01.npy")
    assert "part-01.npy does not exist" in refusal("dump run --iteration 1")


def test_a_file_that_numpy_saved_with_its_header_is_found():
    simulation("olmo").job(5, saves=(5,))
    with open("data/part-01.npy", "r+b") as file:
        file.write(b"\x93NUMPY\x01\x00")
    assert "array-header" in {each["code"] for each in cli("verify --json run").json["findings"]}


def test_the_ranks_indices_are_checked():
    simulation("olmo").job(5, saves=(5,))
    Simulation("other", sorted(Path("data").iterdir()), seed=6).job(5)
    shutil.copy("other/data-indices/rank1.tsv.gz", "run/data-indices")
    assert [each["code"] for each in cli("verify --json run").json["findings"]] == [
        "order-mismatch"
    ]


def test_a_config_alone_rests_on_assumptions():
    assert "never resumed with changes" in assumed([RECIPE])
    assert "no fingerprint" in assumed([RECIPE])
    assert assumed([DATA / "runs/olmo-core-mix-epochs"]) == ""


# Configs.

CLASS = "olmo_core.data.numpy_dataset."


@pytest.mark.parametrize(
    ("source", "changes", "name"),
    [
        (RECIPE, {"data.custom_dataset": {"name": "a.b"}}, "custom_dataset"),
        (RECIPE, {"data.label_mask_paths": ["a.npy"]}, "label_mask_paths"),
        (RECIPE, {"data.paths": ["${oc.env:DATA}/a.npy"]}, "oc.env"),
        (RECIPE, {"seed": "${seed}"}, "circle"),
        (RECIPE, {"data.paths": "a.npy"}, "list of paths"),
        (RECIPE, {"max_duration": "long"}, "long"),
        (RECIPE, {"data.drop_last": False}, "drop_last"),
        (CORE_CONFIG, {"dataset._CLASS_": f"{CLASS}NumpyPackedFSLDatasetConfig"}, "packed"),
        (
            CORE_CONFIG,
            {"dataset._CLASS_": f"{CLASS}NumpyDatasetConfig", "dataset.name": "vsl"},
            "vsl",
        ),
        (CORE_CONFIG, {"data_loader._CLASS_": "a.ComposableDataLoaderConfig"}, "composable"),
        (CORE_CONFIG, {"trainer.callbacks.a._CLASS_": "a.BatchSizeSchedulerCallback"}, "scheduler"),
        (CORE_CONFIG, {"dataset.source_mixture_config.max_tokens": 1}, "source_list"),
        (CORE_CONFIG, {"dataset.label_mask_paths": ["a.npy"]}, "label_mask_paths"),
        (CORE_CONFIG, {"dataset.paths": None, "dataset.mix": "a-mix"}, "data_paths.txt"),
        (CORE_CONFIG, {"dataset.paths": ["nowhere/*.npy"]}, "No file matches"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(source, changes, name):
    assert name in refusal("dump", edited(source, changes), "--iteration 25")


def test_a_release_before_1_9_is_refused():
    Path(".metadata.json").write_text('{"version": "1.8.0"}')
    assert "1.8.0" in refusal("dump", edited(CORE_CONFIG, {}), "--iteration 1")


def test_labelled_lists_patterns_and_references():
    first, second, third = write_files("data")
    run = Simulation("run", [third, first, second], seed=3).job(30, ranks=1, micro=4)
    datasets = {"web": "${path.glob:${root}/part-0[01].npy}", "code": ["${root}/part-02.npy"]}
    changes = {"root": "data", "data.paths": None, "data.datasets": datasets, "data.seed": "${a.b}"}
    assert_reads(edited(RECIPE, changes | {"a.b": 3}), run, 1, 30)


def test_an_order_that_is_padded_goes_on_with_its_own_start():
    run = Simulation("run", write_files("data", (16 * 23,)), seed=6198)
    flags = "--trainer olmo --data-path data/part-00.npy --seq-length 16 --global-batch-size 8"
    entries = [*run.order(0), run.order(0)[0], *run.order(1)[:8]]
    rows = windows(flags, "--data-parallel-size 2 --sample-id-range 0 32")
    assert rows == [run.windows[entry] for entry in entries]


def test_only_its_own_folder_names_olmo():
    root = Path(batchlens.__file__).parents[2]
    modules = (path for top in ("core", "tui") for path in (root / top).rglob("*.py"))
    others = (path for path in modules if "olmo" not in path.relative_to(root).parts)
    naming = {path.name for path in others if re.search("olmo", path.read_text(), re.IGNORECASE)}
    assert naming == {"__init__.py", "helptext.py"}


# The commands.


@BOTH
def test_a_rank_gets_every_other_entry(trainer):
    run = simulation(trainer).job(3, batch=10, saves=(3,))
    entries = run.order(int(trainer == "olmo-core"))[21:30:2]
    records = dump("run --iteration 3 --dp-rank 1")
    assert [record["tokens"] for record in records] == [run.windows[n] for n in entries]
    assert [record["micro_step"] for record in records] == [0, 0, 1, 1, 2]


@BOTH
def test_find_gives_every_iteration_that_read_a_text(trainer):
    run = simulation(trainer).job(60, saves=(60,))
    window = next(each for each in run.batches[3] if EOD not in each)
    (hit,) = cli("find --json run --tokens", window).json["hits"]
    expected = [step for step, batch in run.batches.items() if window in batch]
    assert [seen["iteration"] for seen in hit["seen"]] == expected


@BOTH
def test_stats_counts_each_files_windows(trainer):
    run = simulation(trainer).job(60, saves=(60,))
    read = [window for step in range(5, 51) for window in run.batches[step]]
    files = np.searchsorted([56, 137], list(map(run.windows.index, read)), "right")
    corpora = cli("stats --json run --iteration-range 5 50").json["corpora"]
    assert [corpus["samples"] for corpus in corpora] == np.bincount(files).tolist()
    assert {corpus["repeats_from"] for corpus in corpora} == {23}


def test_compare_tells_two_source_mixtures_apart():
    config = DATA / "runs/olmo-core-source-mixture/step30/config.json"
    keys = json.loads(config.read_text())
    web, math = keys["dataset"]["source_mixture_config"]["source_list"]["sources"]
    web["target_ratio"], math["target_ratio"] = 0.55, 0.45
    Path("other.json").write_text(json.dumps(keys))
    shutil.copy(config, "own.json")
    assert windows("own.json --iteration 1") != windows("other.json --iteration 1")
    assert cli("compare --json own.json --to other.json").json["first_different_iteration"] == 1


def test_compare_finds_where_another_batch_size_begins_the_next_epoch():
    simulation("olmo").job(60, saves=(60,))
    assert cli("compare --json run --to --global-batch-size 12").json["first_difference"] == 176


@pytest.mark.parametrize(
    ("trainer", "flag"),
    [
        ("olmo", "--load_path=run/step10-unsharded --fast_forward_batches=5"),
        ("olmo-core", "'--trainer.steps_to_skip=[{start: 13, stop: 14}, {start: 15, stop: 16}]'"),
    ],
)
def test_the_trainers_own_way_to_skip(trainer, flag):
    from batchlens.analysis.triage.skip_flag import skip_for

    simulation(trainer).job(30, saves=(10, 20))
    assert skip_for(batchlens.open_run("run"), [13, 15]).flag == flag


def test_olmo_cores_way_to_skip_can_be_pasted_back():
    simulation("olmo-core").job(30, saves=(10, 20))
    flag = "--trainer.steps_to_skip=[{start: 13, stop: 14}, {start: 15, stop: 17}]"
    batches = batchlens.open_run(["run", flag]).segment.stream().schedule
    skipped = [iteration for iteration in range(1, 31) if batches.at(iteration).thrown_away]
    assert skipped == [13, 15, 16]


def test_another_override_is_not_taken_for_a_missing_file():
    simulation("olmo-core").job(5, saves=(5,))
    assert "is no flag" in cli("info run --data_loader.seed=3").err


def test_a_dump_never_replaces_a_token_file():
    simulation("olmo").job(5, saves=(5,))
    before = Path("data/part-00.npy").read_bytes()
    assert cli("dump run --iteration 1 --force --output data/part-00.npy").status == 2
    assert Path("data/part-00.npy").read_bytes() == before


def test_a_document_can_be_marked():
    simulation("olmo").job(5, saves=(5,))
    span = dump("run --iteration 2")[0]["documents"][0]
    cli("marks run --add --corpus", span["corpus"], "--document", span["document"])
    assert cli("marks --json run").json["marks"][0]["document"] == span["document"]


def test_marks_outlast_the_checkpoints():
    run = simulation("olmo").job(5, saves=(5,))
    remove("*.log")
    cli("marks run --add --iteration 3")
    run.job(20, after=5, saves=(10, 20))
    remove("*.log", "step5*")
    assert [mark["iteration"] for mark in cli("marks --json run").json["marks"]] == [3]


@pytest.mark.parametrize("command", ["trace --raw run/job1.log", "clean --output-prefix new"])
def test_what_needs_an_index_says_so(command):
    simulation("olmo").job(5, saves=(5,))
    name, flags = command.split(" ", 1)
    assert "bare tokens" in refusal(name, "run --corpus part-00.npy --document 0", flags)


@BOTH
@pytest.mark.parametrize("source", ["checkpoint", "config"])
def test_a_run_on_a_server(trainer, source, here):
    run = simulation(trainer).job(30, saves=(30,))
    config = next(run.checkpoint(30).glob("config.*"))
    with RangeServer(here) as server:
        server.fault = lambda request: None if server.find(request.path) else 403
        url = f"{server.url}/{config if source == 'config' else config.parent}"
        assert_reads([url, "--path-map", f"data={server.url}/data"], run, 1, 30)
        assert server.bytes_asked("part-00.npy")


def test_clean_refuses_bare_files_before_it_asks_which_one():
    simulation("olmo").job(5, saves=(5,))
    assert "bare tokens" in cli("clean run --document 0 --output-prefix new").err
