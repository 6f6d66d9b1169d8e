"""The configs, checkpoints and logs of Megatron-Bridge and NeMo."""

import json
import random
import re
import shutil

import pytest
import yaml

from batchlens.analysis.provenance import provenance_of
from batchlens.errors import BatchlensError
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens.sources.logs.follower import LogFollower, read_logs
from support import DATA, case, cli, digest, refusal, windows

pytestmark = pytest.mark.usefixtures("in_data")

RUNS = DATA / "runs"
SAVE = RUNS / "bridge-0.6-blend/checkpoints"
CONFIG = SAVE / "iter_0000024/run_config.yaml"
(CHECKPOINT,) = (RUNS / "nemo-2.4-defaults/checkpoints").iterdir()
CASES = {
    "bridge-0.2-cyclic": ("bridge-0.2-run-config-cyclic", ""),
    "bridge-0.3-rampup": ("bridge-0.3-log-rampup", "--data-parallel-size 2"),
    "bridge-0.6-blend": ("bridge-0.6-checkpoint-blend", ""),
    "nemo-2.1-blend": ("nemo-2.1-log-blend", ""),
    "nemo-2.4-defaults": ("nemo-2.4-checkpoint-defaults", "--eval-iters 2 --eval-interval 10"),
}


def assert_gives_its_case(run, *sources):
    name, flags = CASES[run]
    for check in case(name)["checks"]:
        assert digest(windows(*sources, flags, check["args"])) == check["sha256"], check["args"]


def log_of(run):
    return (RUNS / run / "train.log").read_text()


def written(folder, text, name="train.log"):
    (folder / name).write_text(text)
    return folder / name


def info(*words):
    return cli("info --json", *words).json


def bridge_config(folder, **changes):
    config = yaml.load(CONFIG.read_text(), yaml.CSafeLoader)
    for name, value in changes.items():
        section, key = name.split("__")
        config[section][key] = value
    return written(folder, yaml.dump(config, Dumper=yaml.CSafeDumper), "run_config.yaml")


def nemo_context(folder, owner="pre_training_data_module_1", **changes):
    context = json.loads((CHECKPOINT / "context/io.json").read_text())
    items = dict(context["objects"][owner]["items"])
    for key, value in changes.items():
        items[f"Attr(name='{key}')"] = value if isinstance(value, dict) else leaf(value)
    context["objects"][owner]["items"] = list(items.items())
    return written(folder, json.dumps(context), "io.json")


def leaf(value):
    return {"type": "leaf", "value": value}


def pyref(module, name):
    return {"type": "pyref", "module": module, "name": name}


# Logs.


@pytest.mark.parametrize("run", CASES)
@pytest.mark.parametrize("prefix", ["", "[default0]:", " 0: ", "2026-01-02T03:04:{:02}Z "])
def test_a_log_gives_the_case_of_its_run(run, prefix, tmp_path):
    lines = []
    for number, line in enumerate(log_of(run).splitlines()):
        lines.append(prefix.format(number % 60) + line)
        if number % 7 == 3:
            lines.append(prefix.replace("0", "1", 1).format(0) + "WARNING: from another rank")
    log = written(tmp_path, "\n".join(lines) + "\n")
    assert_gives_its_case(run, log)
    found = info(log, CASES[run][1])
    assert (found["provenance"], found["warnings"]) == ("matches-log", [])


@pytest.mark.parametrize("run", CASES)
def test_a_log_read_while_it_grows(run, tmp_path):
    text, log = log_of(run).encode(), written(tmp_path, "")
    follower, whole = LogFollower([log]), read_logs([RUNS / run / "train.log"])
    for end in [*range(1500, len(text), 1500), len(text)]:
        log.write_bytes(text[:end])
        try:
            grown = follower.read()
        except BatchlensError:
            assert b"iteration  " not in text[:end]
    assert [job.arguments for job in grown.jobs] == [whole.jobs[0].arguments]
    assert grown.curve.loss.tolist() == whole.curve.loss.tolist()


@pytest.mark.parametrize(
    ("run", "after"),
    [("bridge-0.2-cyclic", 7), ("bridge-0.6-blend", 18), ("nemo-2.4-defaults", 10)],
)
def test_a_restart_is_a_job_with_its_own_settings(run, after, tmp_path):
    def job(keeps):
        for line in log_of(run).splitlines(keepends=True):
            number = re.search(r"iteration +(\d+)/ *\d+ \|", line)
            if not number or keeps(int(number[1]) + ("global_step" in line)):
                yield line

    first = "".join(job(lambda iteration: iteration <= after + 2))
    second = "".join(job(lambda iteration: iteration > after))
    second = second.replace("loop at iteration 0", f"loop at iteration {after}")
    log = written(tmp_path, first + second)
    assert [leg.after for leg in read_logs([log]).surviving] == [0, after]
    assert_gives_its_case(run, log)
    written(tmp_path, first + re.sub(r"random_seed=\d+", "random_seed=3", second))
    assert f"From iteration {after + 1} on" in info(log)["warnings"][0]


def test_bridges_output_and_errors_in_two_files(tmp_path):
    lines = log_of("bridge-0.3-rampup").splitlines(keepends=True)
    out = written(tmp_path, "".join(x for x in lines if not x.startswith("INFO:")), "job.out")
    err = written(tmp_path, "".join(x for x in lines if x.startswith("INFO:")), "job.err")
    assert_gives_its_case("bridge-0.3-rampup", out, err)
    assert "--seed is needed" in refusal(
        "dump", out, "--data-path corpora/code --split 1 --seq-length 24 --iteration 2"
    )


def test_nemos_lines_are_read_by_their_step(tmp_path):
    line = "Training epoch 1, iteration 0/19 | global_step: 20 | reduced_train_loss: nan | lr: 1\n"
    cut = "Training epoch 1, iteration 1/19 | global_step: 21 | consumed_samples: 8"
    curve = read_logs([written(tmp_path, log_of("nemo-2.1-blend") + line + cut)]).curve
    assert curve.iteration.tolist() == list(range(1, 23))
    assert curve.consumed.tolist() == [-1, *range(8, 84, 4), -1, -1]
    assert curve.loss[[0, 20]].tolist() == [pytest.approx(6.937), float("inf")]


def test_nemos_own_log_file_does_not_default_the_batch(tmp_path):
    kept = [x for x in log_of("nemo-2.1-blend").splitlines(keepends=True) if x.startswith("[NeMo")]
    log = written(tmp_path, "".join(kept), "nemo_log_globalrank-0_localrank-0.txt")
    assert "--global-batch-size" in refusal("dump", log, "--iteration 1")
    assert_gives_its_case("nemo-2.1-blend", log, "--global-batch-size 4")


def test_a_summary_without_the_sign_of_0_5_is_judged_by_its_lines(tmp_path):
    text = re.sub(
        r"  (eval_global_batch_size|seq_length): .*\n|, seq_length=32",
        "",
        log_of("bridge-0.6-blend"),
    )
    assert info(written(tmp_path, text))["trainer_version"] == "0.5"


@pytest.mark.parametrize(
    ("run", "old", "new", "named"),
    [
        ("bridge-0.3-rampup", "Building GPTDataset", "Building GPTFIMDataset", "GPTFIMDataset"),
        ("bridge-0.3-rampup", "mock=False", "mock=True", "mock"),
        ("bridge-0.3-rampup", "type='single'", "type=None", "dataloader_type"),
        ("bridge-0.3-rampup", "skip_train: False", "skip_train: True", "skip_train"),
        ("nemo-2.1-blend", "cls=GPTDataset", "cls=MockGPTDataset", "MockGPTDataset"),
        (
            "nemo-2.1-blend",
            "setting number of microbatches to constant",
            "will use batch size rampup starting from global batch size",
            "rampup_batch_size",
        ),
    ],
)
def test_refusals_from_a_log(run, old, new, named, tmp_path):
    assert named in refusal("dump", written(tmp_path, log_of(run).replace(old, new)), "--sample 0")


# Configs and checkpoints.


@pytest.mark.parametrize(
    "source",
    [
        SAVE,
        CONFIG,
        CONFIG.parent,
        CONFIG.with_name("train_state.pt"),
        SAVE / "latest_train_state.pt",
    ],
)
def test_the_ways_to_name_a_bridge_checkpoint(source):
    checkpoint = Inputs.read(Arguments((str(source),))).checkpoint
    assert (checkpoint.iteration, checkpoint.consumed_samples) == (24, 192)
    assert len(windows(source, "--iteration 2")) == 8
    assert "--data-parallel-size" in refusal("dump", source, "--stream valid --iteration 18")


def test_the_tracker_passes_over_an_unfinished_folder(tmp_path):
    save = shutil.copytree(SAVE, tmp_path / "save")
    (save / "iter_0000030").mkdir()
    bridge_config(save / "iter_0000030")
    assert Inputs.read(Arguments((str(save),))).checkpoint.iteration == 24


@pytest.mark.parametrize(
    "part", ["..", ".", "context", "context/io.json", "context/model.yaml", "weights/common.pt"]
)
def test_the_ways_to_name_a_nemo_checkpoint(part):
    checkpoint = Inputs.read(Arguments((str(CHECKPOINT / part),))).checkpoint
    assert (checkpoint.iteration, checkpoint.consumed_samples) == (23, 184)


def test_the_latest_of_nemos_checkpoints_counts(tmp_path):
    shutil.copytree(CHECKPOINT, tmp_path / "a")
    shutil.copytree(CHECKPOINT / "context", tmp_path / "b-step=9/context")
    shutil.copytree(CHECKPOINT, tmp_path / "c")
    (tmp_path / "c/weights/common.pt").write_bytes(b"PK")
    assert Inputs.read(Arguments((str(tmp_path),))).checkpoint.path.name == "a"


def test_a_context_agrees_with_its_log_in_either_order():
    sources = [RUNS / "nemo-2.1-blend/context", RUNS / "nemo-2.1-blend/train.log"]
    assert_gives_its_case("nemo-2.1-blend", sources[0])
    for both in sources, sources[::-1]:
        assert info(both)["provenance"] == "matches-log"
        assert len(windows(both, "--stream valid --iteration-range 1 16")) == 16


@pytest.mark.parametrize(
    ("run", "saved"),
    [
        ("bridge-0.2-cyclic", "run_config.yaml"),
        ("bridge-0.6-blend", "checkpoints"),
        ("nemo-2.4-defaults", "checkpoints"),
    ],
)
def test_a_log_and_the_saved_config_agree(run, saved, tmp_path):
    found = info(RUNS / run / "train.log", RUNS / run / saved)
    assert (found["provenance"], found["warnings"]) == ("matches-log", [])
    other = written(tmp_path, re.sub(r"random_seed=\d+", "random_seed=3", log_of(run)))
    assert "seed" in info(other, RUNS / run / saved)["warnings"][0]


def test_a_batch_size_that_changed_after_nemo_recorded_it(tmp_path):
    checkpoint = shutil.copytree(CHECKPOINT, tmp_path / "last")
    nemo_context(checkpoint / "context", global_batch_size=4)
    assert "consumed samples" in info(checkpoint)["warnings"][0]


def test_one_runs_request_does_not_pass_to_the_run_that_it_is_compared_with(tmp_path):
    longer = nemo_context(tmp_path, num_train_samples=700)
    assert not cli("compare --json", longer, "--to", CHECKPOINT).json["same_order"]


def test_bridges_releases_by_their_signs(tmp_path):
    config = yaml.load(CONFIG.read_text(), yaml.CSafeLoader)

    def release():
        text = yaml.dump(config, Dumper=yaml.CSafeDumper)
        return info(written(tmp_path, text, "copy.yml"))["trainer_version"]

    assert release() == "0.6"
    config["dataset"]["sequence_length"] = config["dataset"].pop("seq_length")
    assert release() == "0.5"
    del config["validation"]["eval_global_batch_size"]
    assert release() == "0.4"
    del config["validation"]
    assert release() == "0.2"
    del config["train"]["iterations_to_skip"]
    assert release() == "0.1"


def test_lists_for_each_stream(tmp_path):
    flags = "--trainer megatron --train-data-path corpora/code --valid-data-path corpora/wiki "
    flags += "--seq-length 32 --global-batch-size 8"
    blends = [[["corpora/code"], [2.0]], [["corpora/wiki"], None], None]
    config = bridge_config(
        tmp_path, dataset__blend=None, dataset__split=None, dataset__blend_per_split=blends
    )
    assert windows(config, "--iteration 2") == windows(
        flags, "--seed 7 --train-iters 24 --iteration 2"
    )
    words = {"type": pyref("builtins", "list"), "items": [["Index(index=0)", leaf("corpora/wiki")]]}
    items = [["Key(key='train')", leaf("corpora/code")], ["Key(key='validation')", words]]
    context = nemo_context(tmp_path, paths={"type": pyref("builtins", "dict"), "items": items})
    asked = "--stream valid --sample-id-range 0 48"
    assert windows(context, asked) == windows(
        flags, "--train-iters 23 --eval-iters 2 --eval-interval 10", asked
    )


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("dataset___target_", "megatron.bridge.training.config.MockGPTDatasetConfig"),
        ("dataset__mock", True),
        *(("dataset__dataloader_type", value) for value in ("batch", "external", None)),
        ("train__skip_train", True),
        ("validation__skip_train", True),
        ("model__hybrid_context_parallel", True),
        ("dataset__hybrid_context_parallel", True),
        ("dataset__allow_ambiguous_pad_tokens", True),
        ("dataset__full_validation", True),
        ("dataset__multiple_validation_sets", True),
        ("dataset__add_extra_token_to_sequence", False),
        ("dataset__drop_last", False),
        ("dataset__drop_last_partial_validation_sequence", False),
    ],
)
def test_refusals_from_a_bridge_config(key, value, tmp_path):
    config = bridge_config(tmp_path, **{key: value})
    assert key.replace("__", ".", 1) in refusal("dump", config, "--iteration 2")


@pytest.mark.parametrize(
    ("owner", "key", "value"),
    [
        ("pre_training_data_module_1", "dataset_cls", pyref("mine", "GPTDataset")),
        ("pre_training_data_module_1", "rampup_batch_size", [2, 2, 40]),
        ("pre_training_data_module_1", "dataloader_type", "batch"),
        ("pre_training_data_module_1", "init_consumed_samples", 8),
        ("pre_training_data_module_1", "init_global_step", 1),
        ("trainer_1", "limit_train_batches", 1),
        ("trainer_1", "accumulate_grad_batches", 2),
        ("megatron_strategy_1", "data_sampler", {"type": "ref", "key": "null_tokenizer_1"}),
    ],
)
def test_refusals_from_a_nemo_context(owner, key, value, tmp_path):
    assert key in refusal("dump", nemo_context(tmp_path, owner, **{key: value}), "--iteration 2")


def test_another_data_module_is_refused(tmp_path):
    text = (CHECKPOINT / "context/io.json").read_text().replace("gpt.data", "t5.data")
    assert "t5.data" in refusal("info", written(tmp_path, text, "io.json"))


def test_what_is_refused_for_evaluations_only(tmp_path):
    for source, named in [
        (bridge_config(tmp_path, dist__eval_context_parallel_size=2), "eval_context_parallel_size"),
        (nemo_context(tmp_path, "trainer_1", limit_val_batches=1.0), "limit_val_batches"),
    ]:
        assert len(windows(source, "--iteration 2")) == 8
        assert named in refusal("dump", source, "--stream valid --iteration-range 1 20")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "job.log",
            "[NeMo I 2024-01-02 03:04:05 x:1]\n***** Experiment configuration *****\nname: a\n",
        ),
        ("hparams.yaml", "cfg:\n  data:\n    splits_string: 9,1,0\n    seq_length: 8\n"),
        ("run.sh", "#!/bin/sh\npython examples/megatron_gpt_pretraining.py model.seed=1\n"),
        ("model.nemo", "an archive"),
    ],
)
def test_nemo_1_is_refused_by_name(name, text, tmp_path):
    assert "NeMo 1" in refusal("info", written(tmp_path, text, name))


def test_no_file_is_taken_for_gpt_neox():
    for file in [
        *RUNS.glob("bridge*/**/*.yaml"),
        *RUNS.glob("nemo*/**/*.yaml"),
        *RUNS.glob("nemo*/**/io.json"),
    ]:
        outcome = cli("info", file)
        assert "neox" not in (outcome.out + outcome.err).lower(), file


# Damage.


def ends_well(path):
    try:
        run = Run(Inputs.read(Arguments((str(path),))))
        provenance_of(run.segment)
        run.samples(2)
    except BatchlensError:
        pass


def test_cycles_of_references(tmp_path):
    loop = {"type": "ref", "key": "a"}
    inside = {
        "type": pyref("builtins", "list"),
        "items": [["Attr(name='extra')", loop]],
        "metadata": loop,
    }
    for content in loop, inside:
        text = json.dumps({"root": loop, "objects": {"a": content}})
        assert "names no data module" in refusal("info", written(tmp_path, text, "io.json"))
    assert "limit" in refusal("info", written(tmp_path, "dataset: &a [*a]", "run_config.yaml"))


def test_values_of_the_wrong_type(tmp_path):
    chance = random.Random(0)
    wrong = [None, True, -1, 0, 1.5, 10**30, "", "x", [], [[]], [["a"], ["b"]], {}, {"type": "ref"}]
    config = yaml.load(CONFIG.read_text(), yaml.CSafeLoader)
    config = {name: config[name] for name in ("dataset", "train", "validation", "tokenizer")}
    context = json.loads((CHECKPOINT / "context/io.json").read_text())
    read = ("pre_training_data_module_1", "trainer_1", "trainer_context_1", "list_1")

    def places(value):
        for key in range(len(value)) if isinstance(value, list) else value:
            yield value, key
            if isinstance(value[key], list | dict):
                yield from places(value[key])

    for name, content, parts in [
        ("run_config.yaml", config, config),
        ("io.json", context, [context["objects"][key] for key in read]),
    ]:
        for holder, key in chance.choices(list(places(parts)), k=60):
            kept, holder[key] = holder[key], chance.choice(wrong)
            ends_well(written(tmp_path, json.dumps(content), name))
            holder[key] = kept


@pytest.mark.parametrize(
    "file", [CONFIG, CHECKPOINT / "context/io.json", *(RUNS / run / "train.log" for run in CASES)]
)
def test_damaged_bytes(file, tmp_path):
    chance, path = random.Random(0), tmp_path / file.name
    for _ in range(15):
        content = bytearray(file.read_bytes())
        near = max(0, content.find(b" splits with "))
        for _ in range(3):
            at = chance.choice([chance.randrange(len(content)), near + chance.randrange(600)])
            content[at : at + chance.randrange(9)] = chance.choices(b"\n'[(),:=0 \xff", k=2)
        path.write_bytes(content[: chance.choice([None, chance.randrange(len(content))])])
        ends_well(path)


def test_nemos_validation_loss_is_that_of_its_event_file():
    run = RUNS / "nemo-2.4-defaults"
    printed = read_logs([run / "train.log"]).jobs[0].validation
    events = Inputs.read(Arguments((str(run / "tb_logs/default"),))).log.jobs[0].validation
    assert printed == {10: 6.944, 20: 6.991}
    assert printed == pytest.approx({at: events[at] for at in printed}, abs=1e-3)


def test_a_damaged_model_yaml_is_told(tmp_path):
    context = shutil.copytree(RUNS / "nemo-2.1-blend/context", tmp_path / "context")
    written(context, "config:\n\tx: 1", "model.yaml")
    assert "model.yaml, line 2, is not valid YAML" in cli("info", context / "io.json").err
