"""Running an edit over a file or a directory tree without losing anything."""

import os
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from facesmith.errors import InputError
from facesmith.files import SCRATCH_PREFIX
from facesmith.image.output import write_atomically
from facesmith.manifest import MANIFEST_NAME, Manifest
from facesmith.photo.io import SUFFIXES, check_output, encode_photo, read_photo, report_write_errors, write_photo

_WORKER_COUNT = 2  # decoding, searching and writing use one core, so another photo fills the rest


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    manifest: Manifest | None = None
    """None for a single file."""
    errors: list[str] = field(default_factory=list)
    """One message for each input that was rejected during planning."""


def _log(message: str) -> None:
    tqdm.write(message, sys.stderr)


def format_os_error(error: OSError) -> str:
    return f"Could not access {error.filename}: {error.strerror}."


def plan_jobs(source: Path, output: Path, overwrite: bool, request: object) -> Plan:
    """Pair inputs with outputs. `request` is a JSON value that identifies the edit, so that a rerun can resume."""
    if source.is_dir():
        plan = _plan_directory(source, output, overwrite, request)
    else:
        plan = Plan([_plan_file(source, output, overwrite)])
    _remove_stale_temporaries(job.target for job in plan.jobs)
    return plan


def _plan_file(source: Path, output: Path, overwrite: bool) -> Job:
    target = output / source.name if output.is_dir() else output
    read_photo(source)  # its errors need not wait for the models
    check_output(target)
    if target.exists() and target.samefile(source):
        raise InputError(f"{target} is the input: choose another output.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists: choose another output or pass --overwrite.")
    return Job(source, target)


def _plan_directory(source: Path, output: Path, overwrite: bool, request: object) -> Plan:
    if output.is_file() or (output.exists() and output.samefile(source)):
        raise InputError(f"The output for the folder {source} must be another folder, and {output} is not.")
    manifest = Manifest(output, request)
    plan, skipped_count = Plan(manifest=manifest), 0
    paths = _find_photos(source, output, plan.errors)
    input_ids = {_get_file_id(path) for path in paths if path.exists()}
    for path in paths:
        target = output / path.relative_to(source)
        try:
            if target.exists() and _get_file_id(target) in input_ids:
                plan.errors.append(f"{target} is an input: choose another output.")
            elif overwrite or not target.exists():
                plan.jobs.append(Job(path, target))
            elif not (job_keys := manifest.find_job_keys(target)):
                plan.errors.append(f"{target} exists and is not an unmodified result: move it or pass --overwrite.")
            elif manifest.compute_job_key(path) in job_keys:
                skipped_count += 1
            else:
                plan.jobs.append(Job(path, target))
        except OSError as error:
            plan.errors.append(format_os_error(error))
    if skipped_count:
        _log(f"Skipping {skipped_count} photos that {output} already has from this request; --overwrite redoes them.")
    return plan


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _walk_files(directory: Path, output: Path, errors: list[str], ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files below `directory`, except hidden ones, those in output directories, and symbolic link cycles."""
    ancestors = (*ancestors, directory.resolve())
    try:
        entries = [(path, path.is_dir()) for path in sorted(directory.iterdir()) if not path.name.startswith(".")]
    except OSError as error:
        errors.append(format_os_error(error))
        return
    for path, is_directory in entries:
        if not is_directory:
            yield path
        elif path.resolve() in (*ancestors, output.resolve()):
            continue
        elif os.path.lexists(path / MANIFEST_NAME):
            _log(f"Ignoring {path}, which is the output of an earlier run.")
        else:
            yield from _walk_files(path, output, errors, ancestors)


def _find_photos(source: Path, output: Path, errors: list[str]) -> list[Path]:
    """The photos below `source`. Other files are counted in a message, and unreadable directories go to `errors`."""
    paths = list(_walk_files(source, output, errors))
    ignored = Counter(path.suffix.lower() or "no suffix" for path in paths if path.suffix.lower() not in SUFFIXES)
    if ignored:
        counts = ", ".join(f"{count} {suffix}" for suffix, count in ignored.most_common())
        _log(f"Ignoring {ignored.total()} files of unsupported types: {counts}.")
    if len(paths) == ignored.total() and not errors:
        raise InputError(f"There are no photos in {source}.")
    return [path for path in paths if path.suffix.lower() in SUFFIXES]


def _remove_stale_temporaries(targets: Iterable[Path]) -> None:
    """Remove the temporary directories that a killed run left for `targets`. Those of other writers are kept."""
    names: dict[Path, set[str]] = defaultdict(set)
    for target in targets:
        names[target.parent].add(target.name)
    for directory, target_names in names.items():
        for temporary in directory.glob(f"{SCRATCH_PREFIX}*/"):
            if {path.name for path in temporary.glob("*")} <= target_names:
                shutil.rmtree(temporary, ignore_errors=True)


def run_jobs(plan: Plan, edit_photo: Callable[[Path], Image.Image]) -> None:
    """In a directory, a failed photo does not stop the rest; `InputError` is raised at the end."""
    if (manifest := plan.manifest) is None:
        (job,) = plan.jobs
        write_photo(edit_photo(job.source), job.target)
        _log(f"Wrote {job.target}")
        return

    def run_job(job: Job) -> bool:
        try:
            image = edit_photo(job.source)
            with report_write_errors(job.target):
                content = encode_photo(image, job.target)
                manifest.record(job.target, content, manifest.compute_job_key(job.source))
                write_atomically(job.target, content)
        except InputError as error:
            _log(f"{job.source.parent}: {error}")  # `error` names only the file
            return False
        return True

    for message in plan.errors:
        _log(message)
    with ThreadPoolExecutor(_WORKER_COUNT) as pool:
        edited_count = sum(tqdm(pool.map(run_job, plan.jobs), total=len(plan.jobs), unit="photo"))
    if failed_count := len(plan.jobs) - edited_count + len(plan.errors):
        raise InputError(f"Edited {edited_count} photos; {failed_count} failed, as listed above.")
    _log(f"Edited {edited_count} photos.")
