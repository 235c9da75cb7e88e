"""A Gradio cache directory for this process alone, so that no upload outlives the server.

Gradio's `delete_cache` removes only files that the running process has seen, from a directory shared with other apps.
"""

import atexit
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

import gradio as gr
from filelock import FileLock

_PREFIX = "facesmith-"
_locks: dict[Path, FileLock] = {}


def claim_upload_cache() -> None:
    """Point Gradio at a locked subdirectory of its cache that is deleted at exit, and delete those of dead servers."""
    if (root := Path(gr.utils.get_upload_folder())) in _locks:
        return
    root.mkdir(parents=True, exist_ok=True)
    for lock_path in root.glob(f"{_PREFIX}*.lock"):
        with suppress(OSError):  # includes filelock.Timeout: that server is running, or belongs to another user
            _delete_cache(lock_path.with_suffix(""), _acquire_lock(lock_path))
    directory = root / f"{_PREFIX}{uuid.uuid4().hex}"
    _locks[directory] = _acquire_lock(directory.with_suffix(".lock"))
    atexit.register(_delete_cache, directory, _locks[directory])
    os.environ["GRADIO_TEMP_DIR"] = str(directory)


def _acquire_lock(path: Path) -> FileLock:
    lock = FileLock(path, blocking=False, thread_local=False)
    lock.acquire()
    return lock


def _delete_cache(directory: Path, lock: FileLock) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)
