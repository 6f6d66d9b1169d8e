"""What a script's caller may have set is an assumption, and our own job is not the script's."""

from pathlib import Path

import pytest

from support import cli, refusal

pytestmark = pytest.mark.usefixtures("here")
FLAGS = "--data-path corpora/web --split 8,1,1 --seq-length 8 --global-batch-size 4 --train-iters 9"
TRAIN = f"python pretrain_gpt.py {FLAGS}"
ASKED = "job.sh --trainer megatron --trainer-version 0.16 --data-parallel-size 1"


def info(script, *flags):
    Path("job.sh").write_text(f"#!/bin/bash\n{script}\n")
    return cli("info --json", ASKED, *flags).json


@pytest.mark.parametrize(
    ("script", "flag"),
    [
        (f"{TRAIN} ${{CHOICE:+--seed $CHOICE}}", "--seed"),
        (f"{TRAIN} ${{CHOICE+--seed 3}}", "--seed"),
        (f"COPY=$CHOICE\n{TRAIN} --seed ${{COPY:-3}}", "--seed"),
        (f": ${{CHOICE:=3}}\n{TRAIN} --seed $CHOICE", "--seed"),
        (f'if [ -z "$CHOICE" ]; then S=1; else S=2; fi\n{TRAIN} --seed $S', "--seed"),
        (f'S=1\n[[ -n "${{CHOICE:-}}" ]] && S=2\n{TRAIN} --seed $S', "--seed"),
        (f"if [[ $CHOICE == a ]]; then {TRAIN} --seed 2; else {TRAIN}; fi", "--seed"),
        (f'A=()\n[ "$CHOICE" ] && A+=(--seed 2)\n{TRAIN} "${{A[@]}}"', "--seed"),
        (
            f"case ${{CHOICE:-a}} in a) X=;; *) X='--dataloader-type cyclic';; esac\n{TRAIN} $X",
            "--dataloader-type",
        ),
    ],
)
def test_an_unset_variable_that_decides_the_order_is_named(script, flag):
    (assumption,) = info(script)["assumptions"]
    assert flag in str(assumption)
    assert "$CHOICE" in str(assumption)


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        (f'[ -n "$DEBUG" ] && X=--profile\n{TRAIN} $X', ""),
        (f'[ -z "$HOME_OF_RUN" ] && exit 1\n{TRAIN} ${{EXTRA:-}}', ""),
        (f"unset CHOICE\n{TRAIN} ${{CHOICE:+--seed 2}}", ""),
        (f"{TRAIN} ${{CHOICE:+--seed 2}}", "--seed 5"),
    ],
)
def test_one_that_decides_nothing_is_not(script, flags):
    assert info(script, flags)["assumptions"] == []


def test_our_own_job_is_not_the_scripts(monkeypatch):
    monkeypatch.setenv("SLURM_NNODES", "7")
    assert info(f"{TRAIN} --seed ${{SLURM_NNODES:-2}}")["seed"] == 2
    Path("job.sh").write_text(f"#!/bin/bash\n#SBATCH -t 9\n{TRAIN} --seed $SLURM_NNODES\n")
    assert "Slurm sets $SLURM_NNODES" in refusal("dump --iteration 1", ASKED)


def test_sbatch_lines_end_at_the_first_command():
    script = f"# A run\n\n#SBATCH -N 2\nset -e\n#SBATCH -N 4\n{TRAIN} --seed $SLURM_NNODES"
    assert info(script)["seed"] == 2


def test_an_endless_loop_that_counts_does_not_use_up_the_steps():
    body = "; ".join(f"N{n}=$((N + {n}))" for n in range(60))
    loop = f"N=0\nwhile true; do N=$((N + 1)); {body}; done &"
    assert info(f"{loop}\n{TRAIN} --seed 3")["seed"] == 3


def test_flags_that_differ_between_launchers_stay_unknown():
    choice = f"if which srun; then C='srun {TRAIN} --seed 1'; elif which x; then C='{TRAIN}'; fi"
    Path("job.sh").write_text(f"#!/bin/bash\n{choice}\n$C\n")
    assert "--seed cannot be known" in refusal("dump --iteration 1", ASKED)


def test_a_file_that_cannot_be_sourced_is_a_warning_in_the_json(tmp_path):
    script = tmp_path / "run.sh"
    script.write_text("#!/bin/bash\nsource gone.sh\npython pretrain_gpt.py --trainer megatron\n")
    (warning,) = cli("info --json", script).json["warnings"]
    assert "cannot read gone.sh" in warning
