"""Checkpoints as sources. Expected windows are those of the same run given by flags."""

import os
import random
import shutil
from collections import deque
from pathlib import PurePosixPath

import pytest

from batchlens.common import limits
from batchlens.sources.readers.checkpoint import recognises_folder
from support import CORPORA, DATA, case, cli, digest, dump, refusal, windows
from written_checkpoints import archive, megatron, metadata, old_row, write

TRACKER = "latest_checkpointed_iteration.txt"
CORPUS = str(CORPORA / "web")
RUN = {
    "data_path": [CORPUS],
    "seq_length": 16,
    "seed": 7,
    "split": "90,5,5",
    "train_iters": 20,
    "global_batch_size": 4,
    "micro_batch_size": 2,
    "data_parallel_size": 2,
    "world_size": 2,
    "dataloader_type": "single",
    "eval_iters": 1,
    "eval_interval": 10,
    "train_samples": None,
}
CORE = {**RUN, "context_parallel_size": 1, "rotary_base": 10000}
BIGSCIENCE = {**RUN, "train_weighted_split_paths": None, "skip_train_iteration_range": None}
FLAGS = f"--data-path {CORPUS} --seq-length 16 --seed 7 --split 90,5,5 --train-iters 20"
FLAGS += " --global-batch-size 4 --micro-batch-size 2 --data-parallel-size 2"
ALL = "--iteration-range 1 20"


def state(arguments=CORE, began=0, consumed=40, **changes):
    saved = megatron(10, **{**arguments, **changes}, consumed_train_samples=consumed)
    saved["args"].iteration = began
    return saved


def saved_in(folder, *arguments, **changes):
    return write(folder, {"iter_0000010/common.pt": archive(state(*arguments, **changes))})


def info(*sources):
    outcome = cli("info --json", *sources)
    assert outcome.status == 0, outcome.err
    return outcome.json


def job_log(first, last, consumed=0, **changes):
    arguments = {**CORE, **changes}
    rows = [f"  {name} ........ {value}" for name, value in sorted(arguments.items())]
    size = arguments["global_batch_size"]
    lines = [
        f" iteration {n}/ 20 | consumed samples: {consumed + (n - first + 1) * size} | "
        "elapsed time per iteration (ms): 1.0 | lm loss: 2.0E+00 |"
        for n in range(first, last + 1)
    ]
    block = [f"{'-' * 24} arguments {'-' * 24}", *rows, f"{'-' * 20} end of arguments {'-' * 21}"]
    return "\n".join([*block, *lines, ""])


FILE, LISTED = archive(state()), archive([state()])
LAYOUTS = {
    "torch": {TRACKER: "10\n", "iter_0000010/mp_rank_00/model_optim_rng.pt": FILE},
    "pipeline": {TRACKER: "10", "iter_0000010/mp_rank_01_003/model_optim_rng.pt": FILE},
    "before 1.6": {"iter_0000010/mp_rank_00/model_optim_rng.pt": old_row(state())},
    "dist": {TRACKER: "10\r\n", "iter_0000010/common.pt": FILE},
    "0.19": {
        "iter_0000010/.metadata": metadata("__0_1.distcp", len(FILE), len(LISTED)),
        "iter_0000010/__0_1.distcp": FILE + LISTED + archive(None),
    },
    "deepspeed": {"latest": "global_step10", "global_step10/mp_rank_00_model_states.pt": FILE},
    "microsoft": {TRACKER: "10", "global_step10/zero_pp_rank_0_mp_rank_00_model_states.pt": FILE},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_part_of_every_layout_names_the_run(tmp_path, layout):
    expected = windows(FLAGS, "--trainer megatron --trainer-version 0.8", ALL)
    for source in [write(tmp_path, LAYOUTS[layout]), *tmp_path.rglob("*")]:
        assert windows(source, ALL) == expected, source
    told = info(tmp_path)
    assert (told["trainer_version"], told["checkpoint"]["iteration"]) == ("0.8", 10)
    assert (told["warnings"], told["unrecognised"], told["checkpoints"]) == ([], [], [10])


def test_the_working_directory_can_be_the_checkpoint(tmp_path, monkeypatch):
    write(tmp_path, LAYOUTS["torch"])
    for folder in ("", "iter_0000010", "iter_0000010/mp_rank_00"):
        monkeypatch.chdir(tmp_path / folder)
        assert info(".")["checkpoint"]["path"].endswith("iter_0000010")


def test_the_list_of_shards_is_not_scanned_as_torch_writes_it(monkeypatch):
    monkeypatch.setattr(limits, "METADATA_STEPS", 50)
    assert info(DATA / "runs/checkpoint-0.19-dist")["checkpoint"]["iteration"] == 28


def test_a_file_that_torch_saved(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save({**state(params_dtype=torch.bfloat16), "model": torch.ones(4)}, tmp_path / "copy")
    assert info(tmp_path / "copy")["seed"] == 7


def test_the_tracker_picks_the_iteration_whatever_else_is_there(tmp_path):
    later = archive(megatron(20, **CORE))
    write(saved_in(tmp_path), {TRACKER: "10", "iter_0000020/common.pt": later, "a/x.idx": ""})
    assert info(tmp_path)["checkpoint"]["iteration"] == 10
    write(tmp_path, {TRACKER: "30", "iter_0000030/unfinished": ""})
    assert info(tmp_path)["checkpoint"]["iteration"] == 20
    assert "iter_0000030 is missing or incomplete" in cli("info", tmp_path).err


def test_a_release_checkpoint(tmp_path):
    write(tmp_path, {TRACKER: "release", "release/mp_rank_00/model_optim_rng.pt": FILE})
    assert info(tmp_path)["checkpoint"]["iteration"] == 0
    assert "converter" in info(tmp_path / "release")["warnings"][0]


def test_relative_paths_start_above_the_save_folder(tmp_path):
    for ending in (".bin", ".idx"):
        shutil.copy(CORPUS + ending, tmp_path / f"near{ending}")
    save = saved_in(tmp_path / "out/save", data_path=["near"], data_cache_path=PurePosixPath("c/d"))
    assert len(windows(save, "--iteration-range 1 1")) == 4
    assert info(save)["settings"]["data_cache_path"]["value"] == "c/d"


def test_microsofts_fork_is_told_by_its_arguments(tmp_path):
    told = info(saved_in(tmp_path, RUN, train_data_exact_num_epochs=None, data_impl="mmap"))
    assert (told["trainer"], told["trainer_version"]) == ("megatron-legacy", "microsoft")


def test_bigscience_keeps_the_skips_to_come_and_warns_of_the_rest(tmp_path):
    saved_in(tmp_path, BIGSCIENCE, began=10, skip_train_iteration_range=deque([[13, 14]]))
    flags = "--trainer bigscience --skip-train-iteration-range 13-14"
    assert windows(tmp_path, ALL) == windows(FLAGS, flags, ALL)
    assert "--skip-train-iteration-range" in info(tmp_path)["warnings"][-1]


def test_neox_takes_its_configs_and_its_ranks(tmp_path):
    saved = archive({"args": {"num_layers": 2}, "iteration": 10, "dp_world_size": 3})
    config = f'{{"data-path": "{CORPUS}", "seq-length": 16, "train-iters": 20}}'
    write(tmp_path, {"latest": "global_step10", "global_step10/mp_rank_00_model_states.pt": saved})
    assert "--data-parallel-size 3" in refusal("info", tmp_path)
    configs = {"a.yml": config, "b.yml": "train_micro_batch_size_per_gpu: 2"}
    folder = write(tmp_path / "global_step10/configs", configs)
    expected = windows(folder / "a.yml", folder / "b.yml", "--data-parallel-size 3", ALL)
    assert len(expected) == 120
    assert windows(tmp_path, ALL) == expected


def test_neox_configs_that_repeat_a_key_have_lost_their_order(tmp_path):
    saved = archive({"args": {}, "iteration": 10, "dp_world_size": 2})
    name = "neox-yaml-two-files"
    files = {
        f"configs/{n}.yml": (DATA / f"cases/{name}-{n}.yml").read_text() for n in ("model", "local")
    }
    write(tmp_path, {"mp_rank_00_model_states.pt": saved, **files})
    source, check = [tmp_path, f"--path-map=corpora={CORPORA}"], case(name)["checks"][0]
    assert "which came last" in refusal("dump", source, check["args"])
    assert digest(windows(source, "--train-iters 50", check["args"])) == check["sha256"]
    # The trainer takes a key with an underscore only as the first of the two.
    write(
        tmp_path, {"configs/model.yml": files["configs/model.yml"].replace("train-it", "train_it")}
    )
    assert digest(windows(source, check["args"])) == check["sha256"]


def test_earlier_jobs_are_mentioned_unless_a_log_shows_them(tmp_path):
    save = saved_in(tmp_path / "save", began=5)
    assert "resumed after iteration 5" in info(save)["warnings"][0]
    write(tmp_path, {"a.log": job_log(1, 10)})
    assert info(save, tmp_path / "a.log")["warnings"] == []


@pytest.mark.parametrize(("began", "first"), [(5, 6), (None, 10), (0, 1)])
def test_another_count_is_a_contradiction_and_places_the_job(tmp_path, began, first):
    saved_in(tmp_path, began=began, consumed=50)
    assert "contradicts the checkpoint" in cli("info", tmp_path).out
    assert "as 50, but these settings give 40" in info(tmp_path)["warnings"][0]
    samples = [row["sample"] for row in dump(tmp_path, "--iteration-range", [first, 12])]
    assert samples == list(range(50 - 4 * (11 - first), 58))
    assert cli("verify", tmp_path).status == 1


def test_a_flag_that_changes_the_batch_is_not_placed_by_the_count(tmp_path):
    source = saved_in(tmp_path), "--global-batch-size 8"
    assert "as 40, but these settings give 80" in info(*source)["warnings"][0]
    assert dump(*source, "--iteration-range 11 11")[0]["sample"] == 80


def test_a_fine_tune_that_kept_its_count_is_counted_back(tmp_path):
    saved_in(tmp_path, BIGSCIENCE, consumed=52, finetune=True, load="parent")
    assert dump(tmp_path, "--iteration-range 1 1")[0]["sample"] == 12
    assert "contradicts" not in cli("info", tmp_path).out


@pytest.mark.parametrize(
    "change", [{"seed": 8}, {"data_path": ["other"]}, {"split": "8,1,1"}, {"eval_iters": 2}]
)
def test_a_log_of_another_run_is_a_contradiction(tmp_path, change):
    save = saved_in(tmp_path / "save", **change)
    write(tmp_path, {"a.log": job_log(1, 10)})
    for sources in ([save, tmp_path / "a.log"], [tmp_path / "a.log", save]):
        (warning,) = info(sources)["warnings"]
        assert f"gives {next(iter(change))} as" in warning
        assert info(sources)["provenance"] == "recomputed"


def test_a_later_jobs_change_and_a_moved_corpus_are_no_contradiction(tmp_path):
    save = saved_in(tmp_path / "save", data_path=["/elsewhere/web"])
    write(tmp_path, {"a.log": job_log(1, 10) + job_log(11, 15, 40, global_batch_size=8)})
    assert not any("iter_0000010" in each for each in info(tmp_path / "a.log", save)["warnings"])
    batch = "--iteration-range 11 11"
    assert windows(tmp_path / "a.log", save, batch) == windows(tmp_path / "a.log", batch)


def test_no_export_replaces_a_file_of_the_checkpoint(tmp_path):
    write(tmp_path, {**LAYOUTS["torch"], "iter_0000010/mp_rank_01/distrib_optim.pt": FILE})
    files = list(filter(os.path.isfile, tmp_path.rglob("*")))
    assert len(files) > 1
    for file in files:
        before = file.read_bytes()
        refusal("dump", tmp_path, ALL, "--force --output", file)
        assert file.read_bytes() == before


REFUSED = {
    "no training arguments": {"pytorch_model.bin": archive({"weight": 1})},
    "torch_dcp or fsdp_dtensor": {"iter_0000010/.metadata": b"\x80\x04N."},
    "outside the checkpoint": {"iter_0000010/.metadata": metadata("../x.distcp", 0, 9)},
    "cut short": {"iter_0000010/common.pt": FILE[:-30]},
    "holds no checkpoint": {TRACKER: "10"},
    "git lfs pull": {"iter_0000010/common.pt": "version https://git-lfs.github.com/spec/v1\n"},
    "does not state its iteration": {"iter_0000010/common.pt": archive(megatron(-1, **CORE))},
    "more than the limit": {"iter_0000010/common.pt": archive(state(x=[0] * 300_000))},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_says_why(tmp_path, message):
    write(tmp_path, REFUSED[message])
    assert message in refusal("info", next(tmp_path.glob("*.bin"), tmp_path))


@pytest.mark.parametrize("sign", ["run_config.yaml", "context/io.json"])
def test_checkpoints_of_bridge_and_nemo_are_not_taken_for_megatrons(tmp_path, sign):
    write(saved_in(tmp_path), {TRACKER: "10", f"iter_0000010/{sign}": ""})
    assert not recognises_folder(tmp_path)
    assert not recognises_folder(tmp_path / "iter_0000010")


def test_fuzzed_metadata_and_arguments_give_a_result_or_a_message(tmp_path):
    chance = random.Random(18)
    real = DATA / "runs/checkpoint-0.19-dist/iter_0000028"
    copy = shutil.copytree(real, tmp_path / "real")
    odd = [None, -1, 0, 2**62, 1e300, "", "[", "\ud800\0", [], [[1]], {"a": 1}, True, b"x", len]
    for _ in range(60):
        content = bytearray((real / ".metadata").read_bytes())
        content[chance.randrange(len(content))] = chance.randrange(256)
        write(copy, {".metadata": content})
        base = chance.choice([CORE, BIGSCIENCE])
        changes = {name: chance.choice(odd) for name in chance.sample([*base, "consumed"], 2)}
        for source in (copy, saved_in(tmp_path / "odd", base, **changes)):
            outcome = cli("info", source)
            assert outcome.status in (0, 2), changes
            assert "Unexpected" not in outcome.err, changes


def test_a_checkpoint_of_bert_or_t5_is_refused(tmp_path):
    bert = saved_in(tmp_path / "a", tokenizer_type="BertWordPieceLowerCase")
    assert "BERT or T5" in refusal("dump", bert, ALL)
    assert "decoder_seq_length" in refusal("dump", saved_in(tmp_path / "b", decoder_seq_length=8))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_tracker_counts_with_or_without_a_mark(tmp_path, encoding):
    later = {"iter_0000020/common.pt": archive(state(seed=8))}
    write(saved_in(tmp_path), {**later, TRACKER: "10\r\n".encode(encoding)})
    assert windows(tmp_path, ALL) == windows(saved_in(tmp_path / "alone"), ALL)


def test_an_empty_tracker_is_told(tmp_path):
    assert "names no iteration" in cli("info", write(saved_in(tmp_path), {TRACKER: ""})).err


def test_a_checkpoint_is_held_to_the_job_that_saved_it(tmp_path):
    write(tmp_path, {"a.log": job_log(1, 12) + job_log(6, 8, 20, seed=9)})
    assert not cli("verify", tmp_path / "a.log", saved_in(tmp_path / "save")).status
    other = saved_in(tmp_path / "other", seed=9)
    found = cli("verify --json", tmp_path / "a.log", other).json["findings"]
    assert [finding["code"] for finding in found] == ["checkpoint-mismatch"]


@pytest.mark.parametrize("with_log", [False, True])
def test_a_checkpoints_valid_count_places_its_jobs_evaluations(tmp_path, with_log):
    # By iteration 10 one evaluation read 4 samples, so the job began with 8.
    sources = [saved_in(tmp_path / "save", began=5, consumed_valid_samples=12)]
    if with_log:
        loaded = " successfully loaded checkpoint from c at iteration 5\n iteration 6/"
        write(tmp_path, {"a.log": job_log(6, 12, 20).replace(" iteration 6/", loaded)})
        sources.append(tmp_path / "a.log")
    read = dump(sources, "--stream valid --iteration 10")
    assert [record["sample"] for record in read] == [8, 9, 10, 11]
