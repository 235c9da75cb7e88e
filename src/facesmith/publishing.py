"""Saving a whole editor or translator with its card, and uploading it."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import HfApi, SpaceHardware

from facesmith.cards import CARD_NAME, filled_card, for_repo, write_card
from facesmith.errors import FacesmithError, InputError, ModelError
from facesmith.files import list_files, update_directory
from facesmith.hub import describe_error
from facesmith.model_layout import INDEX_NAME, MODEL_FILES, check_conflicts, find_model_kinds, list_replaceable_files


@contextmanager
def _report_upload_errors(repo_id: str) -> Iterator[None]:
    try:
        yield
    except FacesmithError:
        raise
    except Exception as error:
        raise ModelError(f"Could not upload {repo_id}: {describe_error(error)}") from error


def upload_model(directory: Path, repo_id: str, private: bool, token: str | None = None) -> str:
    """Replace the model in `repo_id` with the one in `directory`, and return the repository's URL."""
    with _report_upload_errors(repo_id):
        api = HfApi(token=token)
        repo = api.create_repo(repo_id, private=private, exist_ok=True)
        new_files, existing_files = list_files(directory), api.list_repo_files(repo.repo_id)
        replaceable_files = list_replaceable_files(new_files, existing_files)
        if find_model_kinds(existing_files) - find_model_kinds(new_files):
            with tempfile.TemporaryDirectory() as download_directory:
                retained_files = [name for name in MODEL_FILES if name not in replaceable_files]
                api.snapshot_download(repo.repo_id, local_dir=download_directory, allow_patterns=retained_files)
                check_conflicts(directory, Path(download_directory), repo.repo_id)
        write_card(directory, for_repo((directory / CARD_NAME).read_text("utf-8"), repo.repo_id))
        api.upload_folder(repo_id=repo.repo_id, folder_path=directory, delete_patterns=replaceable_files or None)
    return str(repo)


def upload_space(directory: Path, repo_id: str, private: bool) -> str:
    """Return the Space's URL. A new Space gets ZeroGPU, the only Gradio hardware that needs no paid plan."""
    with _report_upload_errors(repo_id):
        api = HfApi()
        repo = api.create_repo(
            repo_id,
            private=private,
            exist_ok=True,
            repo_type="space",
            space_sdk="gradio",
            space_hardware=SpaceHardware.ZERO_A10G,
        )
        stale_patterns = ["facesmith/*", *(f"models/*/{name}" for name in MODEL_FILES)]
        api.upload_folder(
            repo_id=repo.repo_id, repo_type="space", folder_path=directory, delete_patterns=stale_patterns
        )
    return str(repo)


class Publishable(ABC):
    home = "facesmith"
    card: str | None = None
    """The model card that it was loaded with."""

    @abstractmethod
    def _save(self, folder: Path) -> None: ...

    def save_pretrained(self, folder: str | Path) -> None:
        """Write a directory for `from_pretrained`, all or nothing. Models fetched by name are named, not copied.

        An earlier model of the same kind in `folder` is replaced. All other files, and an existing README, are kept.
        """
        directory = Path(folder)
        try:
            with update_directory(directory, INDEX_NAME) as staging:
                self._save(staging)
                check_conflicts(staging, directory, str(directory))
                if not (directory / CARD_NAME).exists():
                    write_card(staging, self.card or filled_card(type(self)))
        except FacesmithError:
            raise
        except OSError as error:
            raise InputError(f"Could not write {directory}: {error.strerror or error}.") from error

    def push_to_hub(self, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
        """Upload it with its card, and return the repo's address. A new repo is private unless you say otherwise."""
        with tempfile.TemporaryDirectory() as directory:
            self.save_pretrained(directory)
            return upload_model(Path(directory), repo_id, private, token)
