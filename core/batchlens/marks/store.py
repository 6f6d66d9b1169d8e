"""The marks of one run on disk.

Each mark is a file of its own with a random name, written whole and then renamed. So writers never
share a file, and they need no lock, which many cluster file systems do not offer. A kill or a full
disk can cost only the mark that was being written, and a damaged file only itself.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from batchlens.common import limits
from batchlens.common.user_files import data_folder, write_whole
from batchlens.errors import DataError, SettingError, explain
from batchlens.marks.mark import Mark, read_mark, text_of
from batchlens.run.corpus_names import listed_paths
from batchlens.run.identity import fingerprint_of, folders_of, keys_of
from batchlens.run.portable import absolute_if_there
from batchlens.run.run import Run
from batchlens.storage.urls import without_secrets


@dataclass(frozen=True)
class Listing:
    marks: list[Mark] = field(default_factory=list)
    """The oldest first."""
    problems: list[str] = field(default_factory=list)
    """One for each file that cannot be read. Such a file is never changed."""


class MarkStore:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._keys = keys_of(run.inputs)
        self._parent = data_folder() / "marks"

    def read(self) -> Listing:
        """Return the marks, with the job numbers and the corpora's paths that hold now."""
        marks, problems = [], []
        for path in self._files():
            try:
                marks.append(read_mark(path))
            except DataError as error:
                if os.path.lexists(path):  # Or another process has just removed the mark.
                    problems.append(str(error))
        marks.sort(key=lambda mark: (mark.made, mark.id))
        return Listing(self._brought_up_to_date(marks), problems)

    def add(self, mark: Mark) -> None:
        self._write(self._parent / self._keys[0].name / f"{mark.id}.json", mark)

    def add_new(self, marks: Iterable[Mark]) -> list[Mark]:
        """Add those whose place has no mark yet, and return them."""
        marked = {mark.place for mark in self.read().marks}
        added = []
        for mark in marks:
            if mark.place not in marked:
                self.add(mark)
                marked.add(mark.place)
                added.append(mark)
        return added

    def set_note(self, mark_id: str, note: str) -> None:
        path = self._file_of(mark_id)
        self._write(path, replace(read_mark(path), note=note))

    def remove(self, mark_id: str) -> None:
        path = self._file_of(mark_id)
        read_mark(path)  # What we cannot read is not ours to delete.
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise DataError(f"The mark was not removed: {explain(error)}") from error

    def _write(self, path: Path, mark: Mark) -> None:
        if len(mark.note) > limits.NOTE_CHARACTERS:
            raise SettingError(
                f"The note is over the limit of {limits.NOTE_CHARACTERS:,} characters"
            )
        try:
            write_whole(path, text_of(mark))
        except OSError as error:
            raise DataError(
                f"The mark was not saved in {self._parent}: {error.strerror or error}. Your other "
                "marks are unchanged"
            ) from error

    def _files(self) -> list[Path]:
        files = []
        try:
            for folder in folders_of(self._keys, self._parent):
                names = sorted(os.listdir(folder))
                files += [folder / n for n in names if n.endswith(".json") and n[0] != "."]
        except OSError as error:
            raise DataError(f"Cannot read the marks: {explain(error)}") from error
        return files

    def _file_of(self, mark_id: str) -> Path:
        for path in self._files():
            if path.stem == mark_id:
                return path
        raise SettingError(f"This run has no mark with the id {mark_id}")

    def _brought_up_to_date(self, marks: list[Mark]) -> list[Mark]:
        if not marks:
            return []
        log = self._run.inputs.log
        numbers = {fingerprint_of(job): job.number for job in log.jobs} if log else {}
        prefixes = {without_secrets(path): at for path, at in listed_paths(self._run).items()}
        current = []
        for mark in marks:
            if mark.job_fingerprint and mark.job_fingerprint in numbers:
                address = replace(mark.address, job=numbers[mark.job_fingerprint])
                mark = replace(mark, address=address)
            if mark.document and mark.document.as_listed in prefixes:
                corpus = absolute_if_there(str(prefixes[mark.document.as_listed]))
                mark = replace(mark, document=replace(mark.document, corpus=corpus))
            current.append(mark)
        return current
