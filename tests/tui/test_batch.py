"""The batch's filter and sorting, its summary, the document view, and the way back."""

import re
from pathlib import Path

import pytest

from driving import using
from support import CORPORA, cli, dump, random_documents, read_corpus, write_corpus
from written_logs import append, job, lines

pytestmark = pytest.mark.usefixtures("here")
RUN = (
    "--data-path 2 corpora/web 1 corpora/code --trainer megatron --split 1 --seq-length 64 "
    "--micro-batch-size 2 --data-parallel-size 4 --global-batch-size 16 --train-iters 30 --eod-id 0"
)
WIDE = (160, 50)


def listed(user):
    return user.app.state.frame.samples


def corpus_of(record):
    return Path(record["documents"][0]["corpus"]).name


FILTERS = {
    "rank:2": lambda row, record: row % 8 // 2 == 2,
    "corpus:co": lambda row, record: corpus_of(record) == "code",
    "eod:0": lambda row, record: 0 not in record["tokens"],
    "rank:1 corpus:web": lambda row, record: row % 8 // 2 == 1 and corpus_of(record) == "web",
}


@pytest.mark.parametrize("typed", FILTERS)
async def test_a_filter_holds_from_batch_to_batch(typed):
    async with using(RUN, size=WIDE) as user:
        await user.answer("&", typed)
        for iteration in (1, 2, 3):
            batch = enumerate(dump(RUN, "--iteration", iteration))
            wanted = [record["sample"] for row, record in batch if FILTERS[typed](row, record)]
            assert listed(user) == wanted
            assert f"{typed}: {len(wanted)} of 16" in user.screen
            await user.press("]")
        await user.press("escape")
        assert len(listed(user)) == 16


async def test_a_filter_by_text_and_those_that_are_refused(demo):
    texts = [cli("dump --format text", demo, "--sample", sample).out for sample in range(8)]
    async with using(demo, size=WIDE) as user:
        await user.answer("&", "self.")
        assert listed(user) == [n for n, text in enumerate(texts) if "self." in text]
        assert "ranks are 0 to 3" in await user.answer("&", "rank:4")
        assert "takes a number" in await user.answer("&", "eod:x")
        assert "No window of this batch" in await user.answer("&", "zzzzqq")


async def test_sorting():
    batch = dump(RUN, "--iteration 1")
    async with using(RUN, size=WIDE) as user:
        await user.press("U")
        assert listed(user) == [r["sample"] for r in sorted(batch, key=corpus_of)]
        await user.press("U")
        assert listed(user) == sorted(range(16), key=lambda row: row % 8 // 2)
        await user.press("U", "U")
        assert listed(user) == [
            r["sample"] for r in sorted(batch, key=lambda r: -r["tokens"].count(0))
        ]


async def test_the_summary_and_the_strips_show_a_missing_eod():
    documents = random_documents(0, 60)
    for document in documents[::3]:
        document[-1] = 9
    flags = "a --trainer neox --split 1 --seq-length 128 --global-batch-size 8 --train-iters 1"
    flags += " --eod-id 0"
    write_corpus("a", documents)
    batch = dump(flags, "--iteration 1")
    unended = [sum(span["document"] % 3 == 0 for span in r["documents"][:-1]) for r in batch]
    async with using(flags, size=WIDE) as user:
        eods = sum(record["tokens"].count(0) for record in batch)
        assert f"8 windows of 129 ✓ · {eods} EOD ✗ {sum(unended)} missing" in user.screen
        assert "╳" in user.screen
        await user.answer("&", "flagged")
        assert listed(user) == [row for row, count in enumerate(unended) if count]


async def test_a_document_names_every_iteration_that_read_it():
    every = dump(RUN, "--range 1 30")
    span = every[0]["documents"][0]

    def holds(record):
        return any(
            (s["corpus"], s["document"]) == (span["corpus"], span["document"])
            for s in record["documents"]
        )

    async with using(RUN, size=WIDE) as user:
        assert f"Document {span['document']} of web" in await user.press("enter")
        pieces = user.app.state.readers.pieces
        assert {(p.seen.iteration, p.seen.sample) for p in pieces} == {
            (record["iteration"], record["sample"]) for record in every if holds(record)
        }
        first = user.app.state.pieces[0].seen.sample
        await user.press("enter", *["enter"] * (len(user.app.state.pieces) > 1))
        assert f"Sample {first:,} " in user.screen


async def test_d_selects_the_document_that_enter_opens():
    record = next(r for r in dump(RUN, "--iteration 1") if len(r["documents"]) > 1)
    async with using(RUN, size=WIDE) as user:
        await user.answer("g", f"s{record['sample']}")
        assert f"Document {record['documents'][1]['document']} of" in await user.press("d", "enter")


async def test_going_by_steps_and_to_a_document():
    async with using(RUN, size=WIDE) as user:
        await user.answer("g", "5")
        assert "Iteration 15 " in await user.answer("g", "+10")
        assert "Iteration 12 " in await user.answer("g", "-3")
        assert "is not an iteration" in await user.answer("g", "+x")
        await user.answer("g", "1")
        assert "Document 17 of web" in await user.answer("g", "d17")
        assert " ".join(map(str, read_corpus(CORPORA / "web")[17][:3])) in user.screen
        assert "documents of web run from 0" in await user.answer("g", "d999999")


async def test_backspace_retraces_every_jump_exactly(demo):
    jumps = [
        ["s"],
        ["enter"],
        ["2"],
        ["3"],
        ["enter"],
        ["1", "g", "7", "enter"],
        [*"/the", "enter"],
    ]
    async with using(demo, size=(100, 30)) as user:
        await user.press("j", "j", "tab", "j", "j", "shift+tab")
        seen = []
        for keys in jumps:
            seen.append((await user.press("x")).splitlines()[:-1])
            await user.press(*keys)
        for before in reversed(seen):
            assert (await user.press("backspace")).splitlines()[:-1] == before
        assert "where you began" in await user.press("backspace")


async def test_visiting_a_corpus_keeps_the_place_in_the_run():
    async with using(RUN) as user:
        await user.answer("g", "s200")
        assert "Documents of web" in await user.press("shift+tab", "j", "enter")
        assert "Sample 200 " in await user.press("shift+tab", "k", "enter")


async def test_matches_are_listed_and_lead_to_their_windows():
    records = [r for r in dump(RUN, "--range 1 30") for token in r["tokens"] if token == 77]
    async with using(RUN, size=WIDE) as user:
        await user.answer("/", "77")
        assert f"{len(records)} matches of 77" in await user.press("L")
        rows = [row for row in user.screen.splitlines() if "▸" in row]
        assert rows
        assert all(" 77 " in row for row in rows)
        assert f"Sample {records[2]['sample']} " in await user.press("j", "j", "enter")


async def test_the_triage_report_can_be_ticked_copied_and_written(demo):
    answer = cli("triage --json", demo).json
    async with using(demo, size=WIDE) as user:
        for key in "szz":
            await user.press(key)
        assert answer["skip_flag"] in user.screen
        assert "▸ [ ] " in await user.press("space")
        user.app.state.suspects.ticked = {1}
        assert "Nothing is ticked" in await user.press("j", "space")
        await user.press("y")
        assert user.app.clipboard.startswith("## Triage of iterations")
        assert "--skip" not in user.app.clipboard
        assert "Sent to the clipboard" in user.screen
        await user.answer("w", "report.md")
        assert Path("report.md").read_text() == user.app.clipboard


async def test_the_demo_shows_both_verdicts(demo):
    async with using(demo, size=WIDE) as user:
        assert "Unusual data in iterations" in await user.press("s", "z")
        assert "No unusual data. The learning rate" in await user.press("s", "z")


async def test_the_palette_runs_an_action_and_changes_the_theme():
    async with using(RUN) as user:
        assert "Timeline · iterations" in await user.press(*":timel", "enter")
        await user.press(*":nord", "enter")
        assert user.app.theme == "nord"
        assert re.search(r"\+ +zoom in", await user.press("?"))
    async with using(RUN) as user:
        assert user.app.theme == "nord"


async def test_with_no_unusual_data_the_status_line_gives_the_likely_cause():
    log = append(job(lr=0.1), lines(1, 120), job(120, lr=0.9), lines(121, 160, {122: 9}))
    async with using(log, size=WIDE) as user:
        await user.press("s")
        assert re.search(r"No unusual data\. .*lr 0.1 → 0.9", await user.press("z"))


async def test_the_app_doubts_a_verdict_on_windows_that_the_log_contradicts(demo):
    async with using(demo, "--global-batch-size 16 --rampup-batch-size 8 8 8", size=WIDE) as user:
        assert "Do not rely on this verdict" in await user.press("z")
        assert "✗ " in await user.press("z")


async def test_the_footer_offers_only_keys_that_have_something_to_work_on(demo):
    for source, offered in (demo, {"s", "&"}), (RUN, {"&"}), ("corpora/web", set()):
        async with using(source) as user:
            assert user.app.browser.status.hints.keys() & {"s", "&"} == offered
