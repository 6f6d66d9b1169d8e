"""Checkpoints as the trainers lay them out, written with the standard library."""

import io
import pickle
import zipfile
from argparse import Namespace


def archive(saved, compression=zipfile.ZIP_STORED):
    pickled = saved if isinstance(saved, bytes) else pickle.dumps(saved, 2)
    with zipfile.ZipFile(content := io.BytesIO(), "w", compression) as zipped:
        zipped.writestr(zipfile.ZipInfo("any name/data.pkl"), pickled, compression)
    return content.getvalue()


def old_row(saved):
    row = 0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}, saved, []
    return b"".join(pickle.dumps(each, 2) for each in row)


class Record:
    def __init__(self, **state):
        vars(self).update(state)


def metadata(relative_path, offset, length, shards=3):
    key = "common_state/shard_0_1"
    storage = {
        Record(fqn=f"layer{n}", index=None, offset=(n, 0)): Record(
            relative_path=relative_path, offset=n, length=1
        )
        for n in range(shards)
    }
    storage[Record(fqn=key, index=None)] = Record(
        relative_path=relative_path, offset=offset, length=length
    )
    return pickle.dumps(Record(state_dict_metadata={key: Record()}, storage_data=storage), 4)


def megatron(iteration, /, **arguments):
    return {"args": Namespace(**arguments), "iteration": iteration}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
