"""Torch files and their pickles: what is read, and that nothing in them is run."""

import argparse
import collections
import copyreg
import pickle
import random
import struct
import sys
import tracemalloc
import zipfile

import pytest

from batchlens.common import limits
from batchlens.errors import BatchlensError, DataError
from batchlens.sources.checkpoints.inert_pickle import StandIn
from batchlens.sources.checkpoints.torch_file import read_torch_file
from written_checkpoints import archive, old_row

PLAIN = {"a": [1, -300, 2**40, 1.5, None, True], "b": ("é", b"x", (), (1, 2, 3, 4)), 7: {}}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "x.pt").write_bytes(content)
        return read_torch_file(tmp_path / "x.pt")

    return read


@pytest.mark.parametrize("protocol", range(6))
def test_plain_values_and_stand_ins_in_every_protocol(read, protocol):
    plain = PLAIN if protocol > 2 else {**PLAIN, "b": ("é", ())}
    ordered, queue = collections.OrderedDict(x=plain, y=plain), collections.deque([[1, 2]])
    ordered.metadata = "state that a model's dictionary has"
    saved = read(archive(pickle.dumps([ordered, queue, argparse.Namespace(n=3)], protocol)))
    assert saved[:2] == [{"x": plain, "y": plain}, [[1, 2]]]
    assert saved[2].state == {"n": 3}


def test_the_row_of_pickles_before_torch_1_6(read):
    assert read(old_row({"iteration": 5})) == {"iteration": 5}


@pytest.mark.parametrize("as_zip", [True, False])
def test_what_torch_itself_saves(tmp_path, as_zip):
    torch = pytest.importorskip("torch")
    saved = {"step": torch.tensor(-24), "view": torch.arange(9)[4], "weight": torch.ones(3)}
    saved |= {"model": torch.nn.Linear(2, 2).state_dict(), "args": argparse.Namespace(seed=5)}
    torch.save(saved, tmp_path / "x.pt", _use_new_zipfile_serialization=as_zip)
    ours = read_torch_file(tmp_path / "x.pt")
    assert ours["args"].state == {"seed": 5}
    assert list(ours["model"]) == ["weight", "bias"]
    assert isinstance(ours["weight"], StandIn)
    if as_zip:
        assert (ours["step"], ours["view"]) == (-24, 4)


def test_an_archive_without_checksums(tmp_path):
    torch = pytest.importorskip("torch")
    torch.serialization.set_crc32_options(False)
    try:
        torch.save({"step": torch.tensor(3)}, tmp_path / "x.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert read_torch_file(tmp_path / "x.pt") == {"step": 3}


def test_a_terabyte_is_not_read(tmp_path):
    with open(tmp_path / "x.pt", "wb") as file, zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr("top/data/0", b"")
        tensor = zipped.getinfo("top/data/0")
        tensor.file_size = tensor.compress_size = 2**40
        zipped.start_dir = file.seek(2**40, 1)
        zipped.writestr("top/data.pkl", pickle.dumps({"iteration": 5}, 2))
    assert read_torch_file(tmp_path / "x.pt") == {"iteration": 5}
    (tmp_path / "x.pt").unlink()


@pytest.mark.parametrize(
    "steps",
    [
        b"cMODULE\nrun\n)R.",
        b"\x80\x04\x8c\x06MODULE\x8c\x03run\x93)\x81.",
        b"(iMODULE\nrun\n.",
        b"(cMODULE\nrun\no.",
        b"\x80\x02\x82\xf0)R.",
        b"cos\nsystem\n(Vtouch ran\ntR.",
        b"cbuiltins\nexec\n(Vopen('ran', 'w')\ntR.",
    ],
)
def test_a_pickle_runs_nothing_and_imports_nothing(read, steps, tmp_path, monkeypatch):
    (tmp_path / "MODULE.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    copyreg.add_extension("MODULE", "run", 0xF0)
    try:
        assert isinstance(read(archive(steps)), StandIn)
    finally:
        copyreg.remove_extension("MODULE", "run", 0xF0)
    assert "MODULE" not in sys.modules
    assert not (tmp_path / "ran").exists()


def test_state_set_on_a_name_reaches_no_later_read(read):
    read(archive(b"cargparse\nNamespace\n(N(Vstate\nI1\nVname\nI2\ndtb."))
    later = read(archive(b"cargparse\nNamespace\n)R."))
    assert (later.name, later.state) == ("argparse.Namespace", None)


DOUBLING = b"K\x01" + b"2\x86" * 60
BAD = {
    "declared length": (b"\x80\x04\x8e" + struct.pack("<Q", 2**40) + b".", "damaged"),
    "memo index": (b"Nr\xff\xff\xff\x7f.", "damaged"),
    "deep": (b")" + b"\x85" * 100_000 + b".", "nests deeper"),
    "within itself": (b"]2a.", "nests deeper"),
    "shared": (DOUBLING + b".", "expands past"),
    "shared text": (b"(V" + b"x" * 2**20 + b"\n" + b"2" * 99 + b"l.", "expands past"),
    "long": (b"N" * 300_000 + b".", "steps"),
    "cut": (b"]K", "damaged"),
    "empty stack": (b"R.", "damaged"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_pickle_gets_one_message(read, name, monkeypatch):
    monkeypatch.setattr(limits, "PICKLE_STEPS", 200_000)
    steps, message = BAD[name]
    with pytest.raises(DataError, match=message):
        read(archive(steps))


@pytest.mark.parametrize(
    "key", [DOUBLING, b")" + b"\x85" * 200_000, b"\x8b\0\0\1\0" + b"\1" * 2**16], ids=len
)
def test_a_key_that_cannot_be_hashed_or_printed_is_left_inert(read, key):
    assert str(read(archive(b"}" + key + b"K\x01s."))) == "{<object>: 1}"


def test_a_compressed_archive_is_refused(read):
    with pytest.raises(DataError, match="compressed"):
        read(archive(b"N.", zipfile.ZIP_DEFLATED))


def test_a_huge_directory_is_refused_unread(tmp_path):
    with open(tmp_path / "x.pt", "wb") as file:
        file.write(b"PK\3\4")
        file.seek(2**31)
        file.write(struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 1, 1, 2**31, 0, 0))
    tracemalloc.start()
    with pytest.raises(DataError, match="lists its members"):
        read_torch_file(tmp_path / "x.pt")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


def test_fuzzed_files_give_a_result_or_a_message(read):
    chance = random.Random(18)
    saved = [PLAIN, argparse.Namespace(x=collections.deque([{1}])), collections.OrderedDict(a=1)]
    outcomes = set()
    for _ in range(1200):
        pickled, inside = pickle.dumps(saved, chance.randrange(6)), chance.random() < 0.6
        content = bytearray(pickled if inside else chance.choice([archive, old_row])(saved))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(content))
            content[at : at + chance.choice([0, 1, 1, 1, 4])] = chance.randbytes(1)
        try:
            outcomes.add(bool(ascii(read(archive(bytes(content)) if inside else content))))
        except BatchlensError:
            outcomes.add(False)
    assert outcomes == {True, False}
