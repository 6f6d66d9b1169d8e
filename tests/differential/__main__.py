import argparse
import os
import shlex
import sys
import tempfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path

from differential import cleaning, drawing, megatron_side
from support import cli

RELEASE = ".".join(version("megatron-core").split(".")[:2])


def differences(configuration, folder, compared):
    """Yield a line for each way in which we differ, and count what was compared."""
    flags = ["--trainer", "megatron", "--trainer-version", RELEASE, *configuration.flags]

    def dump(stream, start, stop):
        return cli(f"dump --masks --stream {stream} --sample-id-range {start} {stop}", flags)

    try:
        expected = megatron_side.windows(configuration, folder / "their-cache")
    except (AssertionError, IndexError) as error:
        compared["configurations on which megatron-core stops"] += 1
        if not any("would stop" in dump(stream, 0, 1).err for stream in drawing.STREAMS):
            yield f"megatron-core stops with {error!r}, and we do not say so"
        return
    for stream in drawing.STREAMS:
        theirs = expected.get(stream, [])
        if dump(stream, len(theirs), len(theirs) + 1).status == 0:
            yield f"our {stream} stream has more than {len(theirs)} samples"
        if not theirs:
            continue
        compared[f"{stream} windows"] += len(theirs)
        outcome = dump(stream, 0, len(theirs))
        if outcome.status:
            yield f"we refuse the {stream} stream: {outcome.err.strip()}"
            continue
        ours = [as_fed(record, configuration) for record in outcome.records]
        compared["targets without loss"] += sum(item["loss_mask"].count(0) for item in theirs)
        for name in theirs[0]:
            if [item[name] for item in ours] != [item[name] for item in theirs]:
                yield f"the {stream} stream differs in {name}"
    yield from cleaning.differences(configuration, flags, folder, compared)


def as_fed(record, configuration):
    """We give tokens as stored, and say that the trainer feeds 0 in place of its pad id."""
    cuts = [0, *record["attention_cuts"]]
    positions = range(len(record["position_ids"]))
    return record | {
        "tokens": [0 if token == configuration.pad_id else token for token in record["tokens"]],
        "furthest_back": [max(cut for cut in cuts if cut <= place) for place in positions],
    }


def main():
    parser = argparse.ArgumentParser("differential")
    parser.add_argument("--seed", type=int, default=0, help="of the first configuration")
    parser.add_argument("--count", type=int, default=200)
    options = parser.parse_args()
    megatron_side.start()
    compared, failed = Counter(), 0
    for seed in range(options.seed, options.seed + options.count):
        with tempfile.TemporaryDirectory() as name:
            os.environ["BATCHLENS_CACHE_DIR"] = f"{name}/our-cache"
            configuration = drawing.draw(seed, Path(name))
            compared[f"configurations with {configuration.kind}"] += 1
            if found := list(differences(configuration, Path(name), compared)):
                failed += 1
                print(f"--seed {seed}: {shlex.join(configuration.flags)}", *found, sep="\n  ")
    for what, count in sorted(compared.items()):
        print(f"{count:>9,} {what}")
    print(f"{options.count - failed} of {options.count} agree with megatron-core {RELEASE}")
    return 1 if failed else 0


sys.exit(main())
