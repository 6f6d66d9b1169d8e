"""Scripts that take arguments, call other scripts, and read or write files."""

import shlex
from pathlib import Path

import pytest

from batchlens.sources.detect import read_sources
from batchlens.sources.source_config import ReadOptions, SourceConfig
from support import cli, refusal

pytestmark = pytest.mark.usefixtures("here")
WORKER = "#!/bin/bash\npython t.py --seed ${SEED:-$1} --seq-length 8\n"
TEMPLATE = '{"batch": BATCH, "curriculum_learning": {"enabled": %s, "min": ${MIN}},}'


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def reading(script):
    write({"run.sh": f"#!/bin/bash\n{script}\n"})
    return read_sources(["run.sh"], ReadOptions())[0]


def seed(script, *flags):
    write({"run.sh": f"#!/bin/bash\n{script}\n"})
    settings = cli("info run.sh --json --trainer bigscience", *flags).json["settings"]
    return settings["seed"]["value"]


@pytest.mark.parametrize(
    "script",
    [
        "python t.py --seed $3",
        'shift; python t.py "$@"',
        "while [[ $# -gt 0 ]]; do case $1 in --seed) S=$2; shift 2;; *) shift;; esac; done\n"
        "python t.py --seed $S",
    ],
)
def test_script_args(script):
    assert seed(script, "--script-args", shlex.quote("'a b' --seed 42")) == 42


def test_a_missing_argument_names_the_flag_that_gives_it():
    write({"run.sh": WORKER})
    flags = "--trainer bigscience --data-path corpora/web --train-iters 4 --global-batch-size 2"
    assert "--script-args" in refusal("dump run.sh --iteration 1", flags)


@pytest.mark.parametrize(
    "script",
    [
        "bash worker.sh 42",
        "sh -e -o pipefail worker.sh 42 > log",
        "./worker.sh 42",
        "exec ./plain 42",
        "sbatch --nodes 2 -J name worker.sh 42",
        "srun -l bash $(dirname $0)/worker.sh 42 2>&1 | tee log",
        "export SEED=42; bash worker.sh 1",
        "SEED=1; bash worker.sh 42",
        "SEED=42 bash worker.sh 1",
        "sbatch --export=ALL,SEED=42 worker.sh 1",
        "bash -c 'bash worker.sh 42'",
        "source worker.sh 42",
        "bash broken.sh; bash worker.sh 42",
        'if [ -z "$SLURM_JOB_ID" ]; then sbatch $0; fi; bash worker.sh 42',
        "cat > job.sh <<'EOF'\npython t.py --seed $1\nEOF\nbash job.sh 42",
    ],
)
def test_a_wrapper_leads_to_the_script_that_it_calls(script):
    write({"worker.sh": WORKER, "plain": WORKER, "broken.sh": "echo 'a"})
    assert seed(script) == 42


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("S=$(cat n)", 42),
        ("S=$(< n)", 42),
        ('S=`cat "n"`', 42),
        ("echo 7 > n; S=$(cat n)", 7),
        ("./choose > n; S=$(cat n)", None),
        ("[ -f x ] && echo 7 > n; S=$(cat n)", None),
        ("S=$(cat n | wc -l)", None),
        ("S=$(cat absent)", None),
    ],
)
def test_a_value_from_a_file(script, expected):
    write({"n": "42\n"})
    assert seed(f"{script}\npython t.py --seed $S") == expected


@pytest.mark.parametrize(
    "script",
    [
        "source /old/set.sh; python t.py --seed $S",
        "cd /old; . ./set.sh; python t.py --seed $S",
        "bash /old/worker.sh 42",
        "python t.py --seed $(cat /old/n)",
        "python deepy.py train.py -d /old run",
    ],
)
def test_path_map_applies_to_included_files(script):
    write({"new/set.sh": "S=42", "new/worker.sh": WORKER, "new/n": "42"})
    write({"new/run.yml": "seed: 42\nseq_length: 8"})
    assert seed(script, "--path-map /old=new") == 42


@pytest.mark.parametrize(
    ("enabled", "script"),
    [
        ("true", "cp t.json $DS"),
        ("ON", 'sed "s/BATCH/$(nproc)/" t.json | sed -e "s|ON|true|g" \\\n > ${DS}'),
        ("ON", "cp t.json $DS; sed -i s/ON/true/ $DS"),
        ("ON", "mkdir -p x && cat t.json | sed s/ON/true/ | tee $DS"),
        ("$ON", "export ON=true; envsubst < t.json > $DS"),
        ("true", "if [ -f x ]; then cp t.json $DS; else echo {} > $DS; fi"),
    ],
)
def test_a_deepspeed_config_made_from_a_template(enabled, script):
    whole = f"DS=ds.$(date +%s).json\n{script}\npython t.py --seed 42 --deepspeed_config $DS"
    write({"t.json": TEMPLATE % enabled, "run.sh": whole})
    assert "curriculum" in refusal("info run.sh --trainer bigscience")
    write({"t.json": (TEMPLATE % enabled).replace("true", "false")})
    assert seed(whole.replace("true", "false")) == 42


def test_every_included_file_is_listed():
    write({"set.sh": "", "n": "1", "t.json": "{}", "w.sh": "python deepy.py train.py a"})
    write({"a.yml": "seq_length: 8\nnum-layers: 2"})
    found = reading(". set.sh; N=$(cat n); sed s/a/b/ t.json > made; bash w.sh")
    assert set(map(str, found.files)) == {"run.sh", "set.sh", "n", "t.json", "w.sh", "a.yml"}
    assert found.flags_seen == {"seq_length", "num_layers"}


@pytest.mark.parametrize(
    ("launcher", "expected"),
    [
        ("torchrun --nproc_per_node 8 --nnodes=2 t.py", ("8", "2")),
        ("python -m torch.distributed.run --nproc-per-node=8 --nnodes 2:2 t.py", ("8", "2")),
        ("torchrun --nproc-per-node gpu --nnodes $(wc -l hosts) t.py", ("?", "?")),
        ("torchrun --nproc_per_node 8 --nnodes 1:4 $PROGRAM", ("8", "?")),
    ],
)
def test_the_launchers_ranks(launcher, expected, monkeypatch):
    said = {}
    monkeypatch.setattr(
        SourceConfig, "set", lambda _, name, words, *__, **___: said.update({name: words[0]})
    )
    assert reading(f"{launcher} --seed 1").flags_seen == {"seed"}
    assert (said["nproc_per_node"], said["nnodes"]) == expected


def test_yaml_with_no_neox_key_is_not_a_run():
    write({"a.yml": "MODEL_ARGS:\n  --seq-length: 32\nseed: 1", "b.yml": "seq_length: 8"})
    assert "not a GPT-NeoX configuration" in refusal("info a.yml")
    assert cli("info a.yml b.yml --json").json["seed"] == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yml", lambda: f"a: &a {'x' * 900_000}\ndata_path: [{'*a,' * 20_000}]"),
        ("a.yml", lambda: "".join(f"key{n}: {n}\n" for n in range(800_000))),
        ("a.yml", lambda: f"a: [{'1,' * 300_000}]"),
        ("a.sh", lambda: f"#!/bin/sh\nA='{'x ' * 50_000}'\nfor i in {{1..999}}; do eval $A; done"),
    ],
)
def test_input_past_a_limit_is_refused(name, text):
    write({name: text()})
    assert "limit" in refusal("info", name)


def test_only_the_beginning_of_a_file_is_searched_for_signs_of_a_log(monkeypatch):
    monkeypatch.setattr("batchlens.common.limits.LOG_PREAMBLE_BYTES", 1000)
    write({"x": "some words\n" * 300_000 + " iteration 1/ 9 | lm loss: 1.0 |\n"})
    assert "is not a corpus" in refusal("info x")
