import random
import subprocess
from pathlib import Path

import pytest

from support import DATA, cli, refusal, windows

pytestmark = pytest.mark.usefixtures("here")
SLURM = r"""#!/bin/bash
#SBATCH --nodes=2
set -euo pipefail
NOW=$(date +%s)
SEQ=$((2 ** 4 * SLURM_NNODES))  # a comment with --seed 1
: ${SEED:=42}
DATA=corpora
for name in web code; do BLEND+=" 0.5 $DATA/${name}"; done
if [ -d "$CHECKPOINTS" ]; then LOAD="--load $CHECKPOINTS"; fi
GPT_ARGS=(
    --seq-length $SEQ  # inputs
    --split "90, 5, 5"
    --global-batch-size=${GBS:-8}
)
cat <<EOT > ds.json
{"train_batch_size": 8, "curriculum_learning": {"enabled": false}}
EOT
export LAUNCHER="python -u -m torch.distributed.run --nnodes $SLURM_NNODES"
export CMD=" \
    `pwd`/pretrain_gpt.py ${GPT_ARGS[0]} $SEQ \
    --seed $SEED --train-iters 1_000 --save out/$NOW $LOAD \
    --split 90,5,5 ${GPT_ARGS[4]} --deepspeed_config ds.json \
    --data-path $BLEND $EXTRA \
    "
echo $CMD --seed 2
srun --jobid $SLURM_JOBID bash -c '$LAUNCHER --node_rank $SLURM_PROCID $CMD' 2>&1 | tee log
"""
SAME = (
    "--data-path 0.5 corpora/web 0.5 corpora/code --split 90,5,5 --seq-length 32 --seed 42 "
    "--train-iters 1000 --global-batch-size 8"
)


def settings(script, *flags):
    Path("run.sh").write_text(script)
    given = cli("info run.sh --json --trainer bigscience", *flags).json["settings"]
    return {name: setting["value"] for name, setting in given.items()}


@pytest.mark.parametrize(
    "encode", [str.encode, lambda s: s.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_a_slurm_script(encode):
    Path("run").write_bytes(encode(SLURM))
    asked = "--trainer bigscience --range 1 3"
    assert windows("run", asked) == windows(SAME, asked)


@pytest.mark.parametrize(
    "script",
    [
        "a=7; X=$((a * (a - 1) / 4 % 7 + -7 / 2))",
        "A=(x 'y z' w); X=\"${A[1]}-${#A[@]}-${A[-1]}\"",
        "P=/a/b.tar.gz; X=${P##*/}${P%%.*}${P%.*}${P#*/}${P/b/c}${P:1:3}",
        "X='it'\\''s '\"\\$5 \\\"q\\\"\"",
        "E=; X=${E:-a}${E-b}${U-c}${E:+d}${E+e}",
        "f() { X=$1$2; }; f a b",
        "S=big; case $S in small) X=1;; b*|huge) X=2;; *) X=3;; esac",
        "N=4; if [[ $N -gt 8 ]]; then X=a; elif [ $N = 4 ] && true; then X=b; else X=c; fi",
        'X=a; [ -z "$X" ] && X=b || X=c',
        "for i in {08..10} {a,b}; do X=$X$i; done",
        "X=1; (X=2); let X+=3; ((X *= 2))",
        "declare -A M; M[k]=v; N=M2; M2=w; X=${M[k]}${!N}",
        "read -r -d '' X <<EOF\nq\nEOF\nX=$(basename /a/b)",
        "X=a\\\nb",
        "X=1; f() { local X=2; }; f",
        "f() { shift; X=$1$2; }; f a b; set -- p q; X=$X$2",
        'A=(a b c); X="${A[@]:1:2}"',
        "for i in {a..c} {9..1..4} {0..2}; do X=$X$i; done",
        "declare -i N=2*2; N+=4; X=$N",
        "declare -A M=([s]=16 [b]=32); K=b; X=${M[$K]}",
        'P="A=1 B=2"; export $P "C=3 4"; X=$A$B$C',
        "X=3; export $(cat conf.env | xargs)",
        "X=3; export $(grep -v '^#' conf.env | xargs)",
        'X=3; eval "$(cat conf.env)"',
    ],
)
def test_values_are_those_that_bash_gives(script):
    Path("conf.env").write_text("Y=1\nX=77\n")
    script = f"#!/bin/bash\nX=\n{script}\n"
    expected = subprocess.run(
        ["bash", "-c", script + 'printf %s "$X"'], capture_output=True, text=True
    ).stdout
    assert settings(script + 'python t.py --merge-file "$X"')["merge_file"] == expected


def test_the_environment_and_sourced_files(monkeypatch):
    monkeypatch.setenv("SEED", "9")
    Path("sizes.sh").write_text("LENGTH=64\n")
    found = settings(
        '#!/bin/sh\n. "$(dirname "$0")/sizes.sh"\neval "python t.py --seed ${SEED:-1} '
        '--seq-length $LENGTH"'
    )
    assert (found["seed"], found["seq_length"]) == (9, 64)


@pytest.mark.parametrize(
    "line",
    [
        "S=$(touch ran; echo 3)",
        "S=`touch ran`",
        "S=$(($RANDOM + 1))",
        "if grep -q x y; then S=1; else S=2; fi",
        "read S < ran",
        "S=$1",
        "S=1; hostname | grep -q x && S=7",
        'if [ "$1" = big ]; then S=1; else S=2; fi',
        "S=$NOT_SET",
        'A=(1 2); unset "A[0]"; S=${A[@]}',
        "f() { local -n r=$1; r=44; }; S=1; f S",
        "declare -A M=([k]=1); S=${M[@]}",
    ],
)
def test_nothing_is_run_and_the_unknown_is_named(line):
    Path("run.sh").write_text(f"#!/bin/bash\ntouch ran\n{line}\npython t.py {SAME} --seed $S\n")
    message = refusal("dump run.sh --trainer bigscience --iteration 1")
    assert "--seed" in message
    assert "line 3" in message
    asked = "--trainer bigscience --iteration 1"
    assert windows("run.sh --seed 42", asked) == windows(SAME, asked)
    assert not Path("ran").exists()


def test_a_flag_that_may_or_may_not_be_added_is_unknown():
    found = settings(
        'A="--seed 3"\nif test -f x; then A="$A --train-iters 5"; fi\npython t.py $A --seq-length 8'
    )
    assert (found["seed"], found["train_iters"], found["seq_length"]) == (3, None, 8)


def test_the_ranks_are_asked_for_only_where_they_matter():
    Path("run.sh").write_text(
        f"python t.py {SAME} --micro-batch-size 2 --skip-train-iteration-range 2-3"
    )
    assert len(windows("run.sh --sample-id-range 0 4")) == 4
    assert "--data-parallel-size" in refusal("dump run.sh --iteration 5")
    assert cli("convert run.sh --iteration 5 --data-parallel-size 2 --json").json["spans"][0][
        "sample_ids"
    ] == [40, 48]


def test_a_curriculum_in_the_scripts_own_deepspeed_file():
    Path("run").write_text(SLURM.replace("false", "true"))
    assert "curriculum" in refusal("dump run --trainer bigscience --iteration 1")


def test_a_neox_launcher_leads_to_its_yaml():
    names = "neox-yaml-two-files-model neox-yaml-two-files-local.yml"
    Path("run.sh").write_text(f"python deepy.py train.py -d '{DATA}/cases' {names}")
    assert cli("info run.sh --json").json["seed"] == 77


@pytest.mark.parametrize(
    "script",
    [
        "A=x\n" + "A=$A$A\n" * 60,
        "f() { f; }; f\n",
        "X=" + "${A:-" * 500 + "}" * 500,
        "for a in {1..9999}; do for b in {1..9999}; do :; done; done",
        ". ./run.sh",
    ],
)
def test_scripts_that_would_never_end_are_refused(script, monkeypatch):
    monkeypatch.setattr("batchlens.common.limits.SCRIPT_STEPS", 20_000)
    Path("run.sh").write_text(f"#!/bin/bash\n{script}\npython t.py --seed 1")
    assert "run.sh" in refusal("info run.sh --trainer neox")


def test_damaged_scripts_end_in_a_result_or_a_clear_error():
    chance = random.Random(0)
    for _ in range(300):
        text = SLURM
        for _ in range(chance.randint(1, 5)):
            at = chance.randrange(len(text))
            text = (
                text[:at]
                + chance.choice([*"\"'`$(){}[]\\#;|&<\n", "$((", "${", "fi", "\ue0001\ue001", "é"])
                + text[at + chance.randint(0, 9) :]
            )
        Path("run.sh").write_text(text)
        assert cli("info run.sh --trainer bigscience").status in (0, 2)


@pytest.mark.parametrize(
    "script",
    [
        'if [ -z "$1" ]; then echo usage; exit 1; fi\npython t.py --seed 42',
        '[ -z "$SLURM_JOB_ID" ] && { echo no; exit 1; }\npython t.py --seed 42',
        "SEED=42 srun bash -c 'python t.py --seed ${SEED:-1}'",
        "srun --export=ALL,SEED=42 bash -c 'python t.py --seed ${SEED:-1}'",
        "python t.py --seq-length 8 > log --seed 42",
        'C="python t.py --seed 42"; echo "$C" > job.sh; srun bash job.sh',
    ],
)
def test_ways_of_starting_the_trainer(script):
    assert settings(script)["seed"] == 42


@pytest.mark.parametrize(
    ("lines", "seed"),
    [("S=3", 1), ("S=3; export S", 3), ("set -a; S=3", 3), ("set -a; set +a; S=3", 1)],
)
def test_another_shell_sees_only_what_was_exported(lines, seed):
    assert settings(f"{lines}\nbash -c 'python t.py --seed ${{S:-1}}'")["seed"] == seed


@pytest.mark.parametrize(
    "line",
    [
        "python t.py --seed 1 --bf16 $(cat more)",
        ". gone.sh; python t.py --seed 1",
        "export $(./settings); python t.py --seed 1",
        'eval "$(./settings)"; python t.py --seed 1',
        "python t.py \\ \n --seed 1",
    ],
)
def test_what_might_hide_more_flags_is_mentioned(line):
    Path("run.sh").write_text(line)
    assert "run.sh, line 1" in cli("info run.sh --trainer neox").err


DEFAULTS = """#!/bin/bash
: ${GPUS:=2}
length() { SEQ=${1:-64}; }
length
if [ "${DEBUG:-0}" = 1 ]; then ITERS=3; else ITERS=50; fi
torchrun --nproc_per_node $GPUS --master_port ${PORT:-6000} pretrain_gpt.py --seed ${SEED:-7} \\
    --global-batch-size ${1:-8} --micro-batch-size ${MBS:-2} --lr ${LR:-3e-4} --seq-length $SEQ \\
    --train-iters $ITERS --split ${SPLIT:-8,1,1} --data-path corpora/web ${EXTRA:-}
"""


@pytest.mark.parametrize(
    ("flags", "environment", "assumed"),
    [
        ("", {}, "--seed --global-batch-size --train-iters --split"),
        ("--script-args 4 --seed 7", {}, "--train-iters --split"),
        ("--script-args=", {"DEBUG": "0", "SEED": "1", "SPLIT": "1"}, ""),
        (
            "--script-args 8 --seed 7 --split 1 --train-iters 9 --dataloader-type cyclic",
            {},
            "--nproc-per-node --micro-batch-size",
        ),
    ],
)
def test_a_default_that_decides_the_windows_is_an_assumption(
    flags, environment, assumed, monkeypatch
):
    for name in "GPUS", "DEBUG", "SEED", "MBS", "SPLIT", "EXTRA":
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    Path("run.sh").write_text(DEFAULTS)
    answer = cli("info run.sh --json --trainer megatron --trainer-version 0.16", flags)
    assert {each["flag"] for each in answer.json["assumptions"]} == set(assumed.split())
    assert "may have been set" not in answer.err
