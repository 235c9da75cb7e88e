"""The record of which request produced each file in an output directory."""

import hashlib
import json
import threading
from collections import defaultdict
from pathlib import Path

MANIFEST_NAME = ".facesmith-manifest"


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Manifest:
    """An append-only file with one line per result: a hash of its path and content, and one of its request and input.

    Results are identified by content, so a file that the user has since modified or replaced has no entry.
    """

    def __init__(self, output_directory: Path, request: object) -> None:
        """`request` is any JSON value that determines the result for a given input."""
        self._directory, self._request, self._lock = output_directory, request, threading.Lock()
        self._path = output_directory / MANIFEST_NAME
        self._job_keys: dict[str, set[str]] = defaultdict(set)
        for line in self._path.read_text("ascii", "replace").splitlines() if self._path.exists() else []:
            output_key, _, job_key = line.partition(" ")
            self._job_keys[output_key].add(job_key)

    def compute_job_key(self, source: Path) -> str:
        return _hash_json([self._request, _hash_file(source)])

    def find_job_keys(self, target: Path) -> set[str]:
        """The keys of the jobs that produced the current content of `target`. Empty if Facesmith did not write it."""
        if not target.is_file():
            return set()
        return self._job_keys.get(self._compute_output_key(target, _hash_file(target)), set())

    def record(self, target: Path, content: bytes, job_key: str) -> None:
        """Call before writing `target`: an entry without its file is harmless, and a file without its entry is not."""
        output_key = self._compute_output_key(target, hashlib.sha256(content).hexdigest())
        self._directory.mkdir(parents=True, exist_ok=True)
        with self._lock, self._path.open("a", encoding="ascii") as file:
            file.write(f"\n{output_key} {job_key}")  # the leading newline terminates a truncated entry

    def _compute_output_key(self, target: Path, content_hash: str) -> str:
        return _hash_json([target.relative_to(self._directory).as_posix(), content_hash])
