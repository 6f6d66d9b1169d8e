"""`find` with many texts, against brute force over the stored text and `dump`."""

import json
import random
import subprocess
import sys
import unicodedata
from functools import cache
from pathlib import Path

import pytest

from batchlens import open_run
from batchlens.analysis.find import corpus_scan, literals
from support import PROGRAM, cli, dump, refusal, words_of, write_corpus

pytestmark = pytest.mark.usefixtures("here")
SHAPE = "--seq-length 8 --micro-batch-size 2 --global-batch-size 4 --eval-iters 2 --eval-interval 7"
BLEND = f"--data-path 2 a 1 b --split 6,3,1 {SHAPE} --train-iters 40"
LISTS = f"--train-data-paths a b --valid-data-paths a --test-data-paths b {SHAPE}"
RUNS = [
    f"--trainer bigscience {BLEND} --data-path a --skip-train-iteration-range 3-5",
    f"--trainer megatron-legacy {BLEND} --dataloader-type cyclic",
    f"--trainer megatron {BLEND} --iterations-to-skip 4 14",
    f"--trainer neox {LISTS} --data-parallel-size 2 --train-iters 40",
    "--trainer preshuffled --data-path w --global-batch-size 4",
]
QUOTES = "'\"’“«"
LETTERS = [*"aAsSßkKéÉσΣςжЖ語😀𐐀𐐨\0", *QUOTES, *"  \n\t\u00a0\u3000", "\u212a", "the", " The"]


@pytest.fixture(scope="module")
def table(demo):
    return open_run(demo).text.vocabulary.table


@pytest.fixture
def tokenizer(demo):
    return ["--tokenizer", demo.parent / "tokenizer.json"]


def cut(text, table, chance):
    """Cut a text into tokens at random, also within its characters."""
    ids, content, tokens = {piece: n for n, piece in enumerate(table)}, text.encode(), []
    while content:
        piece = chance.choice([content[:n] for n in range(1, 9) if content[:n] in ids])
        tokens.append(ids[piece])
        content = content[len(piece) :]
    return tokens


@cache
def letters_of(text, owners, ignore_case):
    """Return (letter, [(first token, last token) of each character that it stands for])."""
    letters, at = [], 0
    for character in text:
        size = len(character.encode())
        span, at = (owners[at], owners[at + size - 1]), at + size
        if not ignore_case:
            letters.append((character, [span]))
        elif not character.isspace():
            alike = "'" if character in QUOTES else character.casefold()
            letters += [(letter, [span]) for letter in alike]
        elif letters and letters[-1][0] == " ":
            letters[-1][1].append(span)
        else:
            letters.append((" ", [span]))
    return letters


def occurrences(query, tokens, table, ignore_case):
    """Return the length of the match at each offset."""
    owners = tuple(n for n, token in enumerate(tokens) for _ in table[token])
    letters = letters_of(b"".join(table[token] for token in tokens).decode(), owners, ignore_case)
    wanted = [letter for letter, _ in letters_of(query, range(999), ignore_case)]
    found = {}
    for at in range(len(letters)):
        match = letters[at : at + len(wanted)]
        if match[0][0] == wanted[0] and [letter for letter, _ in match] == wanted:
            first, last = match[0][1][-1][0], match[-1][1][0 if len(match) > 1 else -1][1]
            found.setdefault(first, last + 1 - first)
    return found


def reads_of(records, corpus, document, offset, length):
    return {
        (stream, record["sample"], record["iteration"])
        for stream, record in records
        for span in record["documents"]
        if (span["corpus"], span["document"]) == (corpus, document)
        and span["offset"] < offset + length
        and offset < span["offset"] + span["length"]
    }


@pytest.mark.parametrize("kernels", ["never", "always"])
@pytest.mark.parametrize("ignore_case", [False, True])
@pytest.mark.parametrize("flags", RUNS)
def test_queries_agree_with_brute_force(flags, ignore_case, kernels, table, tokenizer, monkeypatch):
    monkeypatch.setenv("BATCHLENS_KERNELS", kernels)
    monkeypatch.setattr(corpus_scan, "CHUNK_TOKENS", 800)
    monkeypatch.setattr(literals, "_PIECE", 3)
    chance = random.Random(f"{flags}{ignore_case}{kernels}")

    def words(most):
        return "".join(chance.choices(LETTERS, k=chance.randint(1, most)))

    written = [words(14) for _ in range(60)]
    documents = [[*cut(text, table, chance), 0] for text in written]
    stored = {"a": documents[:30], "b": documents[30:]}
    stored["w"] = [d + [0] * (60 - len(d)) for d in documents]
    for name, some in stored.items():
        write_corpus(name, some)
    queries = [words(2) for _ in range(10)] + [text[1:6] or text for text in written[::6]]
    queries += [query.swapcase() for query in queries[-5:]] + queries[:1]
    Path("q").write_text("".join(json.dumps({"q": query}) + "\n" for query in queries))
    queries = [query.strip() or query for query in queries]

    run = open_run(flags.split())
    records = [
        (stream.name, record)
        for stream in run.segment.streams()
        for record in dump(flags, "--stream", stream.name, "--range 1", stream.schedule.last)
    ]
    expected = {
        (*place, number): reads_of(records, *place)
        for name in map(str, run.prefixes)
        for document, tokens in enumerate(stored[name])
        for number, query in enumerate(queries)
        for typed in {query, unicodedata.normalize("NFC", query)}
        for form in {typed, typed.replace("\xa0", " ")}
        for span in occurrences(form, tokens, table, ignore_case).items()
        for place in [(name, document, *span)]
    }
    asked = f"--queries q --field q --max-hits 0 --ignore-case={ignore_case}"
    found = cli("find --json", flags, tokenizer, asked).json
    assert len(found["hits"]) == len(expected) > 10
    assert {
        (h["corpus"], h["document"], h["offset"], h["length"], h["query"]): {
            (s["stream"], s["sample"], s["iteration"]) for s in h["seen"]
        }
        for h in found["hits"]
    } == expected
    for number, (query, row) in enumerate(zip(queries, found["queries"], strict=True)):
        own = [reads for place, reads in expected.items() if place[-1] == number]
        trained = [at for reads in own for stream, _, at in reads if stream == "train"]
        assert row["text"] == query
        assert row["hits"] == len(own)
        assert row["first_iteration"] == min(trained, default=None)


@pytest.mark.parametrize("narrowed", ["", "--range 1 90"])
def test_max_hits_counts_for_each_query(narrowed, demo, monkeypatch):
    monkeypatch.setattr(literals, "_REPORTS_WORTH_A_LITERAL", 1)
    words = ["the object", "Assyria?", "import"]
    alone = [cli("find --json --max-hits 7", demo, narrowed, ["--text", w]).json for w in words]
    together = cli("find --json --max-hits 7", demo, narrowed, [f"--text={w}" for w in words])
    for number, each in enumerate(alone):
        own = [hit | {"query": 0} for hit in together.json["hits"] if hit["query"] == number]
        assert own == each["hits"]
    assert [row["stopped_at_max_hits"] for row in together.json["queries"]] == [True, False, True]
    assert "may have been read earlier" in together.err


def test_a_row_for_each_query(demo):
    rows = cli("find --text the --text 'Assyria?' --max-hits 5", demo).out.splitlines()
    assert len(rows) == 3
    assert rows[1].split()[:2] == ["0", "5+"]
    assert "or earlier" in rows[1]
    assert rows[2].split() == ["1", "0", "-", "-", "Assyria?"]


def test_reads_past_the_log_have_not_happened(demo, table):
    for path in demo.parent.iterdir():
        Path(path.name).symlink_to(path)
    lines, saved = [], [20, 40]
    for line in demo.read_text().splitlines():
        if "checkpoint" not in line:
            lines.append(line)
        at = int(line.split()[1].rstrip("/")) if line.startswith(" iteration ") else 0
        if at in saved:
            lines.append(f"  successfully saved checkpoint at iteration {at:7} to out")
        if at == 50:
            break
    Path("cut.log").write_text("\n".join(lines) + "\n")
    queries = [record["text"][:60] for record in dump("train.log --range 1 80")[::3]]
    Path("q").write_text("".join(json.dumps({"q": query}) + "\n" for query in queries))
    found = cli("find cut.log --json --queries q --field q").json
    seen = [(hit["query"], each) for hit in found["hits"] for each in hit["seen"]]
    assert all(each["ran"] is (each["iteration"] <= 50) for _, each in seen)
    for number, row in enumerate(found["queries"]):
        trained = [s["iteration"] for n, s in seen if n == number and s["stream"] == "train"]
        first = min((at for at in trained if at <= 50), default=None)
        assert row["first_iteration"] == first
        clean = max((at for at in saved if first and at < first), default=None)
        assert row["last_clean_checkpoint"] == clean
    assert {row["last_clean_checkpoint"] for row in found["queries"]} == {None, *saved}
    assert "not reached" in cli("find cut.log --text 'the object'").out


def test_without_a_log_nothing_says_what_ran():
    write_corpus("w", [[1, 2], [3, 4]])
    found = cli("find --json --trainer preshuffled --data-path w --global-batch-size 1 --tokens 3")
    assert found.json["hits"][0]["seen"][0]["ran"] is None
    assert found.json["queries"][0]["first_iteration"] == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_as_people_save_it(encoding, demo):
    Path("q.txt").write_bytes("café\r\n\r\n  \r\nthe object".encode(encoding))
    found = cli("find --json --text first --queries q.txt", demo).json
    assert [row["text"] for row in found["queries"]] == ["first", "café", "the object"]


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("\n", "", "holds no text"),
        ('{"question": "a"}', "", "give --field, one of question"),
        ('{"q": "a"}\n{"r": "b"}', "--field q", "line 2: There is no field 'q', only r"),
        ('{"q": ["a"]}', "--field q", "not a text"),
        ('{"q": ""}', "--field q", "line 1: The text to find must have"),
        ('{"q": "\\ud800"}', "--field q", "half of a character"),
        ("plain", "--field q", "no column 'q'"),
        ("plain", "--tokens 1", "only one of"),
    ],
)
def test_a_bad_file_is_refused(content, flags, cause, demo):
    Path("q").write_text(content)
    assert cause in refusal("find --queries q", demo, flags)


def test_no_match_passes_over_an_unknown_id_or_into_the_next_document(table, tokenizer):
    a, b = table.index(b"a"), table.index(b"b")
    write_corpus("c", [[a, -100, b, a], [b, a, b, 0], *[[b, b, 0]] * 2000], "int32")
    hits = cli("find c --json --text AB --ignore-case", tokenizer).json["hits"]
    assert [(hit["document"], hit["offset"]) for hit in hits] == [(1, 1)]


def test_ranks_give_the_same_answer(table, tokenizer):
    a, b, c = map(table.index, (b"a", b"b", b"c"))
    write_corpus("c", [[a, *[c] * 2**19, b, 0]] * 4)
    asked = "find c --json --text AC --text CB --text CC --ignore-case --max-hits 3"
    command = words_of(Path(sys.executable).parent / "mpiexec", "-n 2", PROGRAM, asked, tokenizer)
    found = json.loads(subprocess.run(command, capture_output=True, timeout=180).stdout)
    assert [row["hits"] for row in found["queries"]] == [3, 3, 3]
    assert found == cli(asked, tokenizer).json
