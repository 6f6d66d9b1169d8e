import textwrap

from batchlens.analysis.verify import Verification, verify
from batchlens.analysis.verify.corpus_checks import CheckedCorpus
from batchlens.analysis.verify.findings import ERROR
from batchlens.common.ranks import joined_ranks
from batchlens.config.config import Setting
from batchlens.config.kinds import SWITCH
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports.verify import PERCENTILES, describe, histogram, verdict

FULL = Setting("full", SWITCH, "read every token, not an even sample")


def run(arguments: Arguments) -> int:
    with joined_ranks(terminal.complain) as ranks:
        report = verify(Run(Inputs.read(arguments)), bool(arguments.options[FULL]), ranks)
    if not ranks.leads:
        return 0  # A launcher that saw a rank fail would end the leader before it has printed.
    if arguments.options[shared.JSON]:
        terminal.print_json(_as_json(report))
    else:
        _show(report)
    return 0 if report.ok else 1


def _as_json(report: Verification) -> dict[str, object]:
    return {
        "ok": report.ok,
        "findings": [
            {
                "code": f.code,
                "severity": f.severity,
                "message": f.message,
                "corpus": f.corpus,
                "count": f.count,
                "documents": f.documents,
                "iteration": f.iteration,
            }
            for f in report.findings
        ],
        "corpora": list(map(_corpus_json, report.corpora)),
        "unchecked": report.unchecked,
    }


def _corpus_json(checked: CheckedCorpus) -> dict[str, object]:
    survey, scan = checked.survey, checked.scan
    return {
        "path": checked.corpus.prefix,
        "documents": len(checked.corpus),
        "tokens": survey.tokens,
        "tokens_read": scan.tokens if scan else 0,
        "preshuffled": checked.preshuffled,
        "eod_id": checked.eod_id,
        "eod_inferred": checked.eod_inferred,
        "bos_id": checked.bos_id,
        "documents_compared": checked.duplicates.compared,
        "eod_share": 1 - scan.unended.count / scan.documents if scan and scan.documents else None,
        "length_percentiles": {
            str(p): survey.percentile(p / 100) for p in PERCENTILES if survey.lengths
        },
        "length_histogram": [
            {"from": r.start, "to": r.stop - 1, "documents": n} for r, n in histogram(survey)
        ],
    }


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
