"""The share of context from other documents, against a count of every pair."""

import pytest

from support import cli, dump, random_documents, write_corpus

RUN = "a --trainer megatron --split 1 --seq-length 16 --global-batch-size 4 --train-iters 9"


@pytest.mark.parametrize("flag", ["", "--reset-attention-mask"])
def test_only_pairs_that_attention_reaches_count(flag, here):
    documents = random_documents(0, 90, longest=12)
    write_corpus("a", [d if n % 3 else d[:-1] for n, d in enumerate(documents)])
    pairs = across = 0
    for record in dump(RUN, "--range 1 9"):
        owners = [n for n, span in enumerate(record["documents"]) for _ in range(span["length"])]
        for position in range(16):
            for earlier in range(position + 1):
                if not flag or 0 not in record["tokens"][earlier:position]:
                    pairs += 1
                    across += owners[earlier] != owners[position]
    found = cli("stats --json --eod-id 0", RUN, flag).json["windows"]
    assert found["cross_document_share"] == pytest.approx(across / pairs)
