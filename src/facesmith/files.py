"""Writing files so that a reader sees all of one or none of it."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from facesmith.errors import InputError

SCRATCH_PREFIX = ".partial-"


@contextmanager
def _create_scratch_directory(parent: Path) -> Iterator[Path]:
    """Unlike `tempfile.mkdtemp`, `mkdir` inherits the ACL of `parent`, which renamed files keep on Windows."""
    directory = parent / f"{SCRATCH_PREFIX}{secrets.token_hex(4)}"
    directory.mkdir(parents=True)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or directory, which becomes `target` if the block ends without an error."""
    with _create_scratch_directory(target.parent) as scratch:
        path = scratch / target.name
        yield path
        if path.is_dir() and target.is_dir():
            target.rmdir()  # Windows cannot rename onto an empty directory; a non-empty one raises here
        path.replace(target)


@contextmanager
def update_directory(directory: Path, index_name: str) -> Iterator[Path]:
    """Yield a staging directory whose files replace those of the same relative path in `directory`, all or none.

    Other files in `directory` are kept, and any exception restores the previous files. The file `index_name` is
    absent during the renames, so a process killed between two of them leaves a directory that fails to load.
    """
    if not directory.exists():
        with atomic(directory) as staging:
            staging.mkdir()
            yield staging
        return
    with _create_scratch_directory(directory) as scratch:
        staging, backup = scratch / "new", scratch / "previous"
        staging.mkdir()
        yield staging
        renames = []
        for name in [index_name, *(name for name in list_files(staging) if name != index_name)]:
            if (directory / name).is_file():
                renames.append((directory / name, backup / name))
            if name != index_name:
                renames.append((staging / name, directory / name))
        renames.append((staging / index_name, directory / index_name))
        with ExitStack() as rollback:
            for source, destination in renames:
                destination.parent.mkdir(parents=True, exist_ok=True)
                rollback.callback(_undo_rename, source, destination)
                source.replace(destination)
            rollback.pop_all()


def _undo_rename(source: Path, destination: Path) -> None:
    if not source.exists():
        destination.replace(source)


def list_files(directory: Path) -> list[str]:
    """The sorted POSIX paths, relative to `directory`, of all files below it."""
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def escape_surrogates(text: str) -> str:
    """Make `text` encodable as UTF-8. Python decodes the invalid bytes of a file name to lone surrogates."""
    return text.encode("utf-8", "backslashreplace").decode("utf-8")


def check_new_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder: choose another output.")
