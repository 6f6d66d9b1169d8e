import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from batchlens.order import builder
from support import CORPORA, DATA, case, cli, digest, read_corpus, refusal, windows, write_corpus

FLAGS = case("bigscience-one-epoch")["args"]
STEM = "corpora/web_train_indexmap_400ns_32sl_42s"


@pytest.fixture(autouse=True)
def beside_the_corpus(tmp_path, monkeypatch):
    shutil.copytree(DATA / "trainer-caches/bigscience-one-epoch", tmp_path / "corpora")
    for suffix in (".idx", ".bin"):
        shutil.copy(CORPORA / f"web{suffix}", tmp_path / "corpora")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("source", [FLAGS, FLAGS[2:], ["corpora"], [f"{STEM}_shuffle_idx.npy"]])
def test_maps_are_read_and_nothing_is_built(source, monkeypatch):
    monkeypatch.delattr(builder.Build, "run")
    check = case("bigscience-one-epoch")["checks"][0]
    assert digest(windows(source, check["args"])) == check["sha256"]
    info = cli("info --json", source).json
    assert (info["provenance"], info["seed"], info["seq_length"]) == ("trainer-index-maps", 42, 32)


@pytest.mark.parametrize("name", ["megatron-core-blend-three"])
def test_a_blend_from_its_cache_folder_alone(name, monkeypatch):
    monkeypatch.chdir(DATA)
    checks = case(name)["checks"]
    assert checks
    for check in checks:
        found = windows([f"trainer-caches/{name}"], "--global-batch-size 8", check["args"])
        assert digest(found) == check["sha256"]


def test_stale_maps_are_what_the_model_saw():
    saw = windows(FLAGS, "--iteration 1")
    outcome = cli("dump --format jsonl", FLAGS, "--split 50,25,25 --iteration 1")
    assert [record["tokens"] for record in outcome.records] == saw
    assert "no longer fits" in outcome.err
    assert windows(FLAGS, "--split 50,25,25 --iteration 1 --recompute") != saw


def test_maps_of_a_corpus_that_was_rewritten_give_no_windows():
    write_corpus("corpora/web", read_corpus("corpora/web")[::-1])
    assert "cannot be known" in refusal("dump", FLAGS, "--iteration 1")


@pytest.mark.parametrize("name", ["doc", "sample", "shuffle"])
@pytest.mark.parametrize("damage", ["cut", "huge", "negative", "objects"])
def test_damaged_maps(name, damage):
    path = Path(f"{STEM}_{name}_idx.npy")
    if damage == "cut":
        path.write_bytes(path.read_bytes()[:200])
    else:
        items = np.load(path).astype(np.int64)
        damaged = {"huge": items + 2**40, "negative": -items - 1, "objects": items.astype(object)}
        np.save(path, damaged[damage])
    assert "--recompute" in refusal("dump", FLAGS, "--iteration 1")
    assert "stale-index-map" in [f["code"] for f in cli("verify --json", FLAGS).json["findings"]]


def test_maps_alone_cannot_answer_for_other_settings():
    assert "built with --seed 42" in refusal("dump corpora --sample 0 --seed 7")
    assert "Index maps alone" in refusal(
        "compare corpora --to --train-iters 9 --global-batch-size 4"
    )


def test_one_part_of_a_blend_is_not_passed_off_as_the_run():
    maps = next((DATA / "trainer-caches/neox-yaml-two-files").glob("web_train_0*doc_idx.npy"))
    assert "may be one part of a blend with code" in cli("dump corpora/web --sample 0", maps).err


@pytest.mark.parametrize("maps", [True, False])
def test_an_assumed_version_gives_way_to_the_maps(maps):
    flags = "corpora/web --trainer neox --split 90,5,5 --seq-length 32 --seed 42 --train-iters 50"
    for path in () if maps else Path("corpora").glob("*.npy"):
        path.unlink()
    info = cli("info --json --global-batch-size 8", flags).json
    expected = ("2.0", "trainer-index-maps") if maps else ("newest", "recomputed")
    assert (info["trainer_version"], info["provenance"]) == expected
    assert info["trainer_version_assumed"]


def test_a_blends_stored_length_tells_the_release():
    """Both releases ask each part for 42 samples here, and make blends of 82 and of 84."""
    flags = (
        "--trainer megatron --data-path 1 corpora/web 1 corpora/web --split 1 --seq-length 32 "
        "--micro-batch-size 2 --train-samples 82 --dataloader-type cyclic --data-cache-path maps"
    )
    Path("maps").mkdir()
    part = {"class": "GPTDataset", "dataset_path": "corpora/web", "num_samples": 42}
    part |= {"index_split": "train", "random_seed": 1234, "sequence_length": 32, "split": "1"}
    Path("maps/a-description.txt").write_text(json.dumps(part))
    for short, long in ("doc", "document"), ("sample", "sample"), ("shuffle", "shuffle"):
        shutil.copy(f"{STEM}_{short}_idx.npy", f"maps/a-{long}_index.npy")
    assert cli("info --json", flags).json["provenance"] == "recomputed"

    blend = {"class": "BlendedDataset", "datasets": [part] * 2, "weights": [0.5] * 2, "size": 84}
    Path("maps/b-description.txt").write_text(json.dumps(blend))
    np.save("maps/b-dataset_index.npy", np.arange(84) % 2)
    np.save("maps/b-dataset_sample_index.npy", np.arange(84) // 2)
    info = cli("info --json", flags).json
    assert (info["trainer_version"], info["provenance"]) == ("0.10", "trainer-index-maps")
    assert info["streams"][0]["samples"] == 84
