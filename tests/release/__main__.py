"""python -m release: record again what the released code answers, after adding a question."""

import json
import tempfile

from release import RECORD, run_released, unpack

with tempfile.TemporaryDirectory() as folder:
    assert unpack(folder), "This clone does not have the release's commit"
    answers = json.loads(run_released(folder, "-m", "release.questions"))
rows = (f"{json.dumps(question)}: {json.dumps(answer)}" for question, answer in answers.items())
RECORD.write_text("{\n" + ",\n".join(rows) + "\n}\n")
