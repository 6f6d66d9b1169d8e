"""How one script starts another: the word that names it, and what Slurm tells it."""

import os
import re
from collections.abc import Iterator

from batchlens.sources.shell.files import Files

SHELLS = ("bash", "sh", "zsh", "dash")
_LAUNCHERS = (
    *("sbatch", "srun", "salloc", "mpirun", "mpiexec", "torchrun", "env", "nohup", "setsid"),
    *("timeout", "stdbuf", "numactl", "singularity", "apptainer"),
)
SUFFIXES = (".sh", ".bash", ".slurm", ".sbatch")
_SHEBANG = re.compile(rb"#!.*\b(ba|z|da)?sh\b")
_SBATCH = re.compile(r"^#SBATCH\s+(.*)", re.MULTILINE)
_COMMAND = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)
_OPTION = re.compile(r"(?<!\S)(--[\w-]+(?=[=\s])|-\w)[=\s]*([\w.\ue000\ue001-]+)")
_SLURM_VARIABLES = {
    ("--nodes", "-N"): ("SLURM_NNODES", "SLURM_JOB_NUM_NODES"),
    ("--ntasks", "-n"): ("SLURM_NTASKS",),
    ("--job-name", "-J"): ("SLURM_JOB_NAME",),
}


def place_of_script(words: list[str], files: Files) -> int | None:
    """Return which word of a command is a shell script that it runs."""
    programs = [os.path.basename(word) for word in words]
    for place, word in enumerate(words):
        if word.endswith(".py"):
            break
        if programs[place] in SHELLS:
            for later in range(place + 1, len(words)):
                if re.fullmatch(r"-[a-z]*[cns][a-z]*", words[later]):
                    return None
                if not re.match("[-+]", words[later]) and not re.fullmatch(
                    r"[-+]\w*o", words[later - 1]
                ):
                    return later
        else:
            is_called = place == 0 and ("/" in word or word.endswith(SUFFIXES))
            if (is_called or programs[0] in _LAUNCHERS) and _is_script(word, files):
                return place
    return None


def _is_script(word: str, files: Files) -> bool:
    if word.startswith("-") or re.match(r"\w+=", word) or re.search(r"\s", word):
        return False
    if word.endswith(SUFFIXES):
        return True
    path = files.located(word)
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return bool(_SHEBANG.match(file.readline(256)))


def slurm_variables(script: str, options: list[str]) -> Iterator[tuple[str, str]]:
    """Yield what `#SBATCH` lines set, and then what the options of `sbatch` set over them."""
    first_command = _COMMAND.search(script)  # sbatch reads no further.
    head = script[: first_command.start()] if first_command else script
    lines = [line.partition(" #")[0] for line in _SBATCH.findall(head)]
    for option, value in _OPTION.findall(" ".join([*lines, *options])):
        for spellings, names in _SLURM_VARIABLES.items():
            if option in spellings:
                yield from ((name, value) for name in names)
