import textwrap

from batchlens.analysis.verify import Verification, verify
from batchlens.analysis.verify.findings import ERROR
from batchlens.analysis.verify.plain_data import as_dict
from batchlens.common.ranks import joined_ranks
from batchlens.config.config import Setting
from batchlens.config.kinds import SWITCH
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports.verify import describe, verdict

FULL = Setting("full", SWITCH, "read every token, not an even sample")


def run(arguments: Arguments) -> int:
    with joined_ranks(terminal.complain) as ranks:
        report = verify(Run(Inputs.read(arguments)), bool(arguments.options[FULL]), ranks)
    if not ranks.leads:
        return 0  # A launcher that saw a rank fail would end the leader before it has printed.
    if arguments.options[shared.JSON]:
        terminal.print_json(as_dict(report))
    else:
        _show(report)
    return 0 if report.ok else 1


def _show(report: Verification) -> None:
    for checked in report.corpora:
        terminal.print_out(str(checked.corpus.prefix), "bold")
        for line in describe(checked, report):
            terminal.print_out(f"  {line}")
        terminal.print_out()
    for finding in report.findings:
        style = "bold red" if finding.severity == ERROR else "bold yellow"
        terminal.print_out(f"{finding.severity}: {finding.code}", style)
        account = f"{finding.what.rstrip('.')}.\n{finding.effect}\n{finding.advice}\n"
        terminal.print_out(textwrap.indent(account, "  "))
    for omission in report.unchecked:
        terminal.print_out(f"Not checked. {omission}", "dim")
    terminal.print_out(verdict(report), "bold green" if report.ok else "bold red")


COMMAND = Command(
    run,
    "check corpora and a run",
    "Check that the data is what the run assumes: files, EODs, lengths, index maps, the log and "
    "the blend. Exit status 1 means an error was found. Under mpiexec, srun or torchrun, the ranks "
    "share the reading.",
    "batchlens verify corpus_text_document --tokenizer tokenizer.json\n"
    "batchlens verify launch.slurm --full --json",
    (FULL, shared.JSON),
)
