from batchlens.config.settings import TRAINER
from batchlens.errors import SettingError
from batchlens.sources.arguments import Arguments
from batchlens.trainers.registry import NAMES as TRAINER_NAMES
from batchlens.trainers.registry import OTHER_NAMES, SETTINGS
from batchlens_tui import commands, terminal

_BASH = """\
_batchlens() {{
    local word=${{COMP_WORDS[COMP_CWORD]}} words=
    case ${{COMP_WORDS[COMP_CWORD-1]}} in
{values}
    esac
    if [[ -z $words && $word == -* ]]; then
        case ${{COMP_WORDS[1]}} in
{flags}
        esac
    elif [[ $COMP_CWORD == 1 ]]; then
        words="{names}"
    fi
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _batchlens batchlens"""


def run(arguments: Arguments) -> int:
    if arguments.sources not in (("bash",), ("zsh",), ("fish",)):
        raise SettingError("Name your shell: batchlens completion bash, zsh or fish")
    flags: dict[str, list[str]] = {}
    values = {TRAINER.flag: TRAINER_NAMES}
    for name in (*commands.NAMES, "browse"):
        command = commands.load(name)
        declared = [*command.options, *(SETTINGS if command.reads_a_run else ())]
        declared = [setting for setting in declared if setting not in OTHER_NAMES]
        flags[name] = [*(setting.flag for setting in declared), "--help"]
        values |= {s.flag: s.kind.choices for s in declared if s.kind.choices}
    if arguments.sources == ("zsh",):
        terminal.print_out("autoload -U +X bashcompinit && bashcompinit")
    terminal.print_out(
        _fish(flags, values) if arguments.sources == ("fish",) else _bash(flags, values)
    )
    return 0


def _bash(flags: dict[str, list[str]], values: dict[str, tuple[str, ...]]) -> str:
    return _BASH.format(
        names=" ".join(commands.NAMES),
        values="\n".join(
            f'        {flag}) words="{" ".join(choices)}";;' for flag, choices in values.items()
        ),
        flags="\n".join(
            f'            {name.replace("browse", "*")}) words="{" ".join(own)}";;'
            for name, own in flags.items()
        ),
    )


def _fish(flags: dict[str, list[str]], values: dict[str, tuple[str, ...]]) -> str:
    names = " ".join(commands.NAMES)
    lines = [f"complete -c batchlens -n __fish_use_subcommand -a '{names}'"]
    for name, own in flags.items():
        condition = f"__fish_seen_subcommand_from {name}"
        if name == "browse":
            condition = f"not __fish_seen_subcommand_from {names}"
        for flag in own:
            choices = f" -x -a '{' '.join(values[flag])}'" if flag in values else ""
            lines.append(f"complete -c batchlens -n '{condition}' -l {flag[2:]}{choices}")
    return "\n".join(lines)


COMMAND = commands.Command(
    run,
    "print a shell's completion script",
    "Print a script that completes commands, flags and their choices.",
    'eval "$(batchlens completion bash)"',
    usage="bash|zsh|fish",
    reads_a_run=False,
)
