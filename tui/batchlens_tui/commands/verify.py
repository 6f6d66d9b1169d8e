import textwrap

from batchlens.analysis.verify import Verification, verify
from batchlens.analysis.verify.plain_data import as_dict
from batchlens.common.ranks import joined_ranks
from batchlens.config.config import Setting
from batchlens.config.kinds import SWITCH
from batchlens.corpus.paths import names_of
from batchlens.findings.codes import ERROR
from batchlens.findings.finding import Finding
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports.corpora import CorpusRow, columns_with_figures, rows_of, shares_of
from batchlens_tui.reports.verify import describe, verdict

_MOST_HISTOGRAMS = 8
FULL = Setting("full", SWITCH, "read every token, instead of a sample")


def run(arguments: Arguments) -> int:
    with joined_ranks(terminal.complain) as ranks:
        opened = Run(Inputs.read(arguments))
        report = verify(opened, bool(arguments.options[FULL]), ranks)
    if not ranks.leads:
        return 0  # A launcher that saw a rank fail would end the leader before it has printed.
    if arguments.options[shared.JSON]:
        terminal.print_json(as_dict(report))
    else:
        _show(opened, report)
    return 0 if report.ok else 1


def _show_table(rows: list[CorpusRow]) -> None:
    columns = columns_with_figures(rows)
    names = names_of(row.prefix for row in rows)
    table = [[names[row.prefix], *(c.cell(row) for c in columns), row.status] for row in rows]
    heading = ["corpus", *(column.name for column in columns), "status"]
    terminal.print_table([heading, *table], right=range(1, 1 + len(columns)))
    if any(row.checked and row.checked.is_sampled for row in rows):
        terminal.print_out(
            "EODs and token ids were checked on a sample. --full reads every token.", "dim"
        )
    terminal.print_out()


def _show_findings(findings: list[Finding]) -> None:
    """Findings of one kind share a heading, and the sentences on their effect and remedy."""
    kinds: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        kinds.setdefault((finding.code, finding.advice), []).append(finding)
    for alike in kinds.values():
        first = alike[0]
        style = "bold red" if first.severity == ERROR else "bold yellow"
        terminal.print_out(f"{first.severity}: {first.code}", style)
        lines = [*(f"{each.what.rstrip('.')}." for each in alike), first.effect, first.advice, ""]
        terminal.print_out(textwrap.indent("\n".join(lines), "  "))


def _show(opened: Run, report: Verification) -> None:
    described = report.corpora
    if len(opened.prefixes) > 1:
        rows = rows_of(opened.prefixes, shares_of(opened), report)
        _show_table(rows)
        described = [row.checked for row in rows if row.checked and row.findings]
    for checked in described:
        terminal.print_out(str(checked.corpus.prefix), "bold")
        for line in describe(checked, with_histogram=len(described) <= _MOST_HISTOGRAMS):
            terminal.print_out(f"  {line}")
        terminal.print_out()
    _show_findings(report.findings)
    for omission in report.unchecked:
        terminal.print_out(f"Not checked. {omission}", "dim")
    terminal.print_out(verdict(report), "bold green" if report.ok else "bold red")


COMMAND = Command(
    run,
    "check corpora and a run's settings for faults",
    "Check that the data is what the run assumes: files, EODs, lengths, index maps, the log and "
    "the blend. The exit status is 1 if it finds an error. Under mpiexec, srun or torchrun, the "
    "ranks share the work.",
    "batchlens verify corpus_text_document --tokenizer tokenizer.json\n"
    "batchlens verify launch.slurm --full --json",
    (FULL, shared.JSON),
)
