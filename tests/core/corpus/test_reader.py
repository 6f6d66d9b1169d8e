import os
import random
import shutil
import subprocess

import pytest

import batchlens
from batchlens import BatchlensError, DataError, open_corpus
from support import (
    CORPORA,
    PROGRAM,
    cli,
    dump,
    read_corpus,
    refusal,
    windows,
    words_of,
    write_corpus,
    write_sparse_corpus,
)

DOCUMENTS = [[1, 2, 0], [], [100, 0]]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "int32", "int64"])
def test_every_token_dtype(dtype, tmp_path):
    corpus = open_corpus(write_corpus(tmp_path / "a.b", DOCUMENTS, dtype))
    assert [document.tolist() for document in corpus] == DOCUMENTS
    assert (corpus.dtype.name, corpus.lengths.tolist()) == (dtype, [3, 0, 2])


@pytest.mark.parametrize("name", ["with space", "v1.2.bin.x", "корпус", "[b]a*"])
@pytest.mark.parametrize("suffix", ["", ".idx", ".bin"])
def test_any_spelling_of_the_path(name, suffix, tmp_path):
    write_corpus(tmp_path / name / name, DOCUMENTS)
    (tmp_path / "link").symlink_to(tmp_path / name)
    assert windows([f"{tmp_path}/link/{name}{suffix}"]) == DOCUMENTS


def test_the_old_layout_holds_the_same_documents():
    assert windows(CORPORA / "legacy-lazy") == read_corpus(CORPORA / "wiki")


def test_stored_pointers_are_followed(tmp_path):
    prefix = write_corpus(tmp_path / "a", [[1, 2], [3, 4]], pointers=[4, 0])
    assert windows(prefix) == [[3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        (".idx", b"not an index, whatever its name is", "does not start with MMIDIDX"),
        (".idx", b"", "cut short"),
        (".idx", b"version https://git-lfs.github.com/spec/v1\noid", "Git LFS"),
        (".bin", b"\1\0", "shorter than its index"),
    ],
)
def test_unusable_files_are_named(suffix, content, cause, tmp_path):
    prefix = write_corpus(tmp_path / "a", DOCUMENTS)
    prefix.with_suffix(suffix).write_bytes(content)
    message = refusal("dump", prefix)
    assert cause in message
    assert f"a{suffix}" in message


def test_a_file_truncated_while_open_is_an_error(tmp_path):
    corpus = open_corpus(write_corpus(tmp_path / "a", DOCUMENTS))
    corpus[0]
    os.truncate(tmp_path / "a.bin", 2)
    with pytest.raises(DataError, match="cut short"):
        corpus[2]


def test_tokens_past_two_to_the_31(tmp_path):
    prefix = write_sparse_corpus(tmp_path / "big", [2**30] * 5)
    with open(f"{prefix}.bin", "r+b") as file:
        for document in range(5):
            file.seek(2 * (document + 1) * 2**30 - 2)
            file.write(bytes([document + 1, 0]))
    run = batchlens.open_run(
        prefix, trainer="neox", split="1", seq_length=2**20, train_iters=1, global_batch_size=1
    )
    hits = cli("find --json --document 4", run.inputs.arguments.words).json["hits"]
    assert [hit["length"] for hit in hits] == [2**30]
    spans = run.segment.stream().dataset.spans(batchlens.common.arrays.numbers(range(5119)))
    ends = (spans.offset + spans.length == 2**30).nonzero()[0]
    assert len(ends) == 4  # The last document's end lies past the last whole window.
    for end in ends:
        assert run.window(int(spans.window[end])).max() == spans.document[end] + 1


@pytest.fixture
def shards(tmp_path):
    shutil.copytree(CORPORA / "sharded", tmp_path / "s")
    return tmp_path / "s" / "document"


@pytest.mark.parametrize(("absent", "sample"), [((0, 1), 15), ((1, 2, 3), 6), ((0, 1, 2), 23)])
def test_the_shards_that_are_present_can_be_read(absent, sample, shards):
    for number in absent:
        os.remove(f"{shards}-{number:05}-of-00003.bin")
    assert windows(shards, "--sample", sample) == [read_corpus(CORPORA / "windows")[sample]]
    assert "document-00001-of-00003.bin" in refusal("dump", shards, "--sample 10")


def keep_only(shards, sizes):
    for number in range(4):
        path = f"{shards}-{number:05}-of-00003.bin"
        if number in sizes:
            os.truncate(path, sizes[number])
        else:
            os.remove(path)


@pytest.mark.parametrize(
    ("sizes", "sample"),
    [({2: 29_100}, 16), ({2: 30_000}, 16), ({0: 29_000, 2: 29_500}, 16), ({3: 8_052}, 23)],
)
def test_a_shard_whose_place_is_not_certain_is_refused(sizes, sample, shards):
    keep_only(shards, sizes)
    assert "Cannot tell where" in refusal("dump", shards, "--sample", sample)


@pytest.mark.parametrize("sizes", [{2: 29_100, 3: 8_352}, {0: 30_000, 1: 30_000, 2: 29_100}])
def test_other_shards_place_one_that_is_short(sizes, shards):
    keep_only(shards, sizes)
    assert windows(shards, "--sample 16") == [read_corpus(CORPORA / "windows")[16]]


def test_a_git_lfs_pointer_tells_the_size(shards):
    keep_only(shards, {2: 29_100})
    with open(f"{shards}-00000-of-00003.bin", "w") as file:
        file.write("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 30000\n")
    assert windows(shards, "--sample 16") == [read_corpus(CORPORA / "windows")[16]]


@pytest.mark.parametrize("name", ["", "-00001-of-00003.bin"])
def test_a_shard_without_its_index_says_so(name, shards):
    os.remove(f"{shards}.idx")
    assert "document.idx does not exist" in refusal("info", [f"{shards}{name}"])


def test_a_cut_inside_a_token(tmp_path):
    prefix = write_corpus(tmp_path / "a", [[258, 772, 1286]])
    content = prefix.with_suffix(".bin").read_bytes()
    prefix.with_suffix(".bin").unlink()
    for number, piece in enumerate([content[:3], content[3:], b""]):
        (tmp_path / f"a-{number:05}-of-00002.bin").write_bytes(piece)
    assert windows(prefix) == [[258, 772, 1286]]


def test_a_large_blend_needs_few_open_files(tmp_path):
    paths = [
        word for n in range(300) for word in (1, write_corpus(tmp_path / f"c{n}", [[n + 1] * 9]))
    ]
    flags = words_of(
        "dump --trainer megatron --split 1 --seq-length 4 --train-samples 300 --sample-id-range "
        "0 300 --data-path",
        paths,
    )
    done = subprocess.run(
        ["bash", "-c", 'ulimit -n 100; exec "$@"', "-", *PROGRAM, *flags],
        capture_output=True,
        text=True,
    )
    assert done.stdout.count("=== sample") == 300, done.stderr


def test_damaged_indexes_end_in_a_result_or_a_clear_error(tmp_path):
    chance = random.Random(1)
    for _ in range(150):
        name = chance.choice(["wiki", "legacy-lazy", "sentences"])
        index = bytearray((CORPORA / f"{name}.idx").read_bytes())
        for _ in range(chance.randint(1, 3)):
            index[chance.randrange(chance.choice([60, len(index)]))] = chance.choice(
                [0, 127, 255, chance.randrange(256)]
            )
        (tmp_path / "a.idx").write_bytes(
            index[: chance.choice([None, None, chance.randrange(len(index))])]
        )
        shutil.copy(CORPORA / f"{name}.bin", tmp_path / "a.bin")
        assert cli("verify", tmp_path / "a").status in (0, 1)
        repaired = cli("repair --force", tmp_path / "a", "--output-prefix", tmp_path / "b")
        assert repaired.status in (0, 2)
        try:
            corpus = open_corpus(tmp_path / "a")
            assert all(len(document) <= corpus.stored_tokens for document in corpus)
        except BatchlensError:
            continue


def test_documents_say_where_their_tokens_are():
    stored = read_corpus(CORPORA / "gaps")
    flags = (
        "--trainer bigscience --split 1 --seq-length 30 --train-samples 200 --sample-id-range 0 200"
    )
    records = dump(CORPORA / "gaps", flags)
    assert len(records) == 200
    for record in records:
        spans = [stored[d["document"]][d["offset"] :][: d["length"]] for d in record["documents"]]
        assert [token for span in spans for token in span] == record["tokens"]
