"""Saving, uploading and loading, against a local stand-in for the Hub."""

import json
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
import stored
import torch
import transformers
from huggingface_hub import ModelCard, SpaceCard, constants
from local_hub import PAYMENT_REQUIRED, TOKEN, LocalHub
from training_helpers import TINY

from facesmith import InputError, ManiCLIPEditor, ModelError, XploreGANTranslator
from facesmith.cards import filled_card
from facesmith.cli import main
from facesmith.generators import wheel
from facesmith.generators.fetch import DEFAULT_GENERATOR
from facesmith.hub import cache_folder
from facesmith.image_text import TextTower
from facesmith.maniclip.official import OfficialDecoder
from facesmith.photo import detectors

FORMAT_1 = Path(__file__).parent / "data/format-1"
KINDS = {"editor": ManiCLIPEditor, "translator": XploreGANTranslator}


@pytest.fixture
def hub(editor, monkeypatch):
    """`editor` has fetched the generator by now."""
    server = LocalHub()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(transformers.utils.hub, "_hf_api", None)  # a shared client that stores its endpoint
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):  # a huge value overflows the socket's poll
        monkeypatch.setattr(constants, name, 120)
    monkeypatch.setenv("HF_TOKEN", "hf_another")
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def cache_dir(editor, tmp_path):
    """A `cache_dir` that holds only the converted generator."""
    shutil.copytree(cache_folder() / DEFAULT_GENERATOR, tmp_path / "cache/facesmith" / DEFAULT_GENERATOR)
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def clip_directory(tmp_path_factory):
    directory, characters = tmp_path_factory.mktemp("clip"), "abcdefghijklmnopqrstuvwxyz"
    tokens = [*characters, *(f"{character}</w>" for character in characters), "<|startoftext|>", "<|endoftext|>"]
    transformers.CLIPTokenizer({token: index for index, token in enumerate(tokens)}, []).save_pretrained(directory)
    text_config = {**TINY, "vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53, "pad_token_id": 53}
    config = transformers.CLIPConfig(text_config=text_config, vision_config=TINY, projection_dim=8)
    transformers.CLIPModel(config).save_pretrained(directory)
    return directory


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def assert_as_stored(editor, translator):
    expected = json.loads((FORMAT_1 / "outputs.json").read_text())
    for name, values in stored.outputs(editor, translator).items():
        assert values == pytest.approx(expected[name], abs=1e-3), name


def test_models_of_format_1_open_whole():
    assert_as_stored(*(kind.from_pretrained(FORMAT_1 / name, device="cpu") for name, kind in KINDS.items()))


def test_push_then_load_by_id_and_offline(hub, cache_dir):
    def load(**options):
        return [
            k.from_pretrained(f"me/{name}", device="cpu", cache_dir=cache_dir, **options) for name, k in KINDS.items()
        ]

    for name, kind in KINDS.items():
        assert kind.from_pretrained(FORMAT_1 / name).push_to_hub(f"me/{name}", token=TOKEN) == f"{hub.url}/me/{name}"
        assert f'{kind.__name__}.from_pretrained("me/{name}")' in hub.files(f"me/{name}")["README.md"].decode()
    for options in ({}, {"local_files_only": True}):  # private by default, and not in the cache yet
        with pytest.raises(ModelError, match="Could not load me/editor"):
            load(**options)
    assert_as_stored(*load(token=TOKEN))
    hub.repos.clear()
    assert_as_stored(*load(local_files_only=True))


@pytest.mark.parametrize("name", KINDS)
def test_a_revision_names_a_version(hub, name, cache_dir):
    model, revisions = KINDS[name].from_pretrained(FORMAT_1 / name), []
    for bias in (1, 2):
        model.studio.parser.to_parts.bias.fill_(bias)
        model.push_to_hub("me/model", token=TOKEN, private=False)
        revisions.append(hub.repos["me/model"]["head"])
    loaded = (KINDS[name].from_pretrained("me/model", revision=r, cache_dir=cache_dir) for r in (*revisions, None))
    assert [model.studio.parser.to_parts.bias[0] for model in loaded] == [1, 2, 2]


def test_clip_downloads_its_vocabulary_on_first_use(hub, clip_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    hub.add_repo("me/clip", read_files(clip_directory))
    texts = ["blond hair", "black hair"]
    embeddings = TextTower("me/clip")(texts)
    assert not torch.equal(*embeddings) and torch.equal(embeddings, TextTower(str(clip_directory))(texts))


def test_clip_without_vocabulary_is_an_error(clip_directory, tmp_path):
    shutil.copytree(clip_directory, tmp_path / "clip", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(ModelError, match="vocabulary files"):
        TextTower(str(tmp_path / "clip"))


def test_hub_options_reach_lazily_loaded_text_models(hub, clip_directory, cache_dir, tmp_path):
    for repo in ("me/reader-clip", "me/decoder-clip"):
        hub.add_repo(repo, read_files(clip_directory), private=True)
    source = ManiCLIPEditor.from_pretrained(FORMAT_1 / "editor")
    source.reader.register_to_config(image_text="me/reader-clip")
    source.decoder = OfficialDecoder(depth=1, width=8, hidden=8, image_text="me/decoder-clip")
    source.save_pretrained(tmp_path / "model")

    def load_embedders(**options):
        loaded = ManiCLIPEditor.from_pretrained(tmp_path / "model", cache_dir=cache_dir, **options)
        return loaded.texts, loaded.decoder._texts

    for embed in load_embedders(token=TOKEN, local_files_only=True):
        with pytest.raises(ModelError, match="Could not load me/"):
            embed(["a"])
    assert [embed(["a"]).shape for embed in load_embedders(token=TOKEN)] == [(1, 8)] * 2
    assert len(list(cache_dir.glob("models--me--*-clip/snapshots/*/tokenizer.json"))) == 2


@pytest.mark.parametrize("name", KINDS)
def test_hub_options_reach_generator_and_detector(hub, name, cache_dir, monkeypatch):
    generator_files = read_files(cache_dir / "facesmith" / DEFAULT_GENERATOR)
    hub.add_repo("me/generator", generator_files, private=True)
    hub.add_repo(detectors.YUNET[0], {detectors.YUNET[1]: b"onnx"}, private=True)
    monkeypatch.setattr(detectors, "YuNet", lambda path: path)
    options = {"generator": "me/generator", "detector": "yunet", "token": TOKEN, "cache_dir": cache_dir}
    studio = KINDS[name].from_pretrained(FORMAT_1 / name, **options).studio
    assert studio.finder.detector.is_relative_to(cache_dir) and (cache_dir / "models--me--generator").exists()


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("generator", [None, "stylegan2-ffhq-1024"])
def test_local_files_only_forbids_generator_download(hub, name, generator, tmp_path, monkeypatch):
    hub.add_repo("AIRI-Institute/HairFastGAN", {"pretrained_models/StyleGAN/ffhq.pt": b"weights"})
    monkeypatch.setattr(wheel, "download_wheel", lambda _: pytest.fail("pip was started"))
    options = {"generator": generator, "cache_dir": tmp_path, "local_files_only": True}
    with pytest.raises(ModelError, match="local_files_only"):
        _ = KINDS[name].from_pretrained(FORMAT_1 / name, **options).studio


def test_offline_mode_forbids_generator_download(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(wheel, "download_wheel", lambda _: pytest.fail("pip was started"))
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE"):
        wheel.fetch_mobile()


@pytest.mark.parametrize("name", KINDS)
def test_unknown_keyword_is_an_error(name):
    with pytest.raises(TypeError, match="cache_directory"):
        KINDS[name].from_pretrained(FORMAT_1 / name, cache_directory="cache")


def test_download_errors_state_their_cause(hub, tmp_path, monkeypatch):
    hub.add_repo("me/editor", {"studio.json": b"{}"})
    (tmp_path / "file").touch()
    for source in ("me/editor", FORMAT_1 / "editor"):
        with pytest.raises(ModelError, match="Not a directory"):
            ManiCLIPEditor.from_pretrained(source, cache_dir=tmp_path / "file/cache")
    failure = subprocess.CompletedProcess([], 1, stderr="Traceback\nOSError: [Errno 28] No space left on device\n")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: failure)
    with pytest.raises(ModelError, match=r"No space left on device$"):
        wheel.download_wheel(tmp_path)


def test_second_push_deletes_stale_model_files_and_keeps_other_files(hub):
    translator = XploreGANTranslator.from_pretrained(FORMAT_1 / "translator")
    translator.push_to_hub("me/model", token=TOKEN)
    hub.files("me/model")["network/notes.txt"] = b"notes"
    translator.network = None
    translator.push_to_hub("me/model", token=TOKEN)
    assert [name for name in hub.files("me/model") if name.startswith("network/")] == ["network/notes.txt"]


def test_push_does_not_alter_a_model_of_another_kind(hub):
    ManiCLIPEditor.from_pretrained(FORMAT_1 / "editor").push_to_hub("me/model", token=TOKEN)
    expected = dict(hub.files("me/model"))
    translator = XploreGANTranslator.from_pretrained(FORMAT_1 / "translator")
    translator.studio.parser.to_parts.bias.fill_(7)
    with pytest.raises(InputError, match="another model in me/model"):
        translator.push_to_hub("me/model", token=TOKEN)
    assert hub.files("me/model") == expected


def test_refused_space_uploads_nothing_and_reports_the_whole_reason(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.space_hardware = set()
    models = ["--model", str(FORMAT_1 / "editor"), "--translator", str(FORMAT_1 / "translator")]
    with pytest.raises(SystemExit, match=PAYMENT_REQUIRED):
        main(["export", "-o", str(tmp_path / "exported"), "--upload", "me", *models])
    assert not hub.repos


def test_a_refused_upload_is_one_sentence(hub):
    with pytest.raises(ModelError, match="Could not upload me/editor"):
        ManiCLIPEditor.from_pretrained(FORMAT_1 / "editor").push_to_hub("me/editor")


@pytest.mark.parametrize(("name", "part"), [("editor", "encoder"), ("editor", "decoder"), ("translator", "network")])
def test_a_missing_or_mismatched_weight_is_an_error(name, part, tmp_path):
    shutil.copytree(FORMAT_1 / name, tmp_path, dirs_exist_ok=True)
    (weights,) = (tmp_path / part).glob("*.safetensors")
    for spoil in (lambda: shutil.copy(tmp_path / "parser" / weights.name, weights), weights.unlink):
        spoil()
        with pytest.raises(ModelError, match="missing or do not fit"):
            KINDS[name].from_pretrained(tmp_path)


def test_saving_keeps_what_is_not_its_own(tmp_path):
    translator = XploreGANTranslator.from_pretrained(FORMAT_1 / "translator")
    (tmp_path / "README.md").write_text("my notes")
    translator.save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_text() == "my notes"
    translator.network = None
    with pytest.raises(InputError, match="network of another translator"):
        translator.save_pretrained(tmp_path)


def test_a_filled_card_holds_no_path_and_no_markup(tmp_path):
    card = ModelCard(filled_card(ManiCLIPEditor, {"data": (str(tmp_path), "a/<b>|{c}")}, {"goals": 0.25}))
    assert card.data.license == "cc-by-nc-sa-4.0" and "| goals | 0.25 |" in card.text
    assert f"| data | {tmp_path.name}, a/\\<b\\>\\|{{c}} |" in card.text


def test_export_uploads_only_on_request(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    models = ["--model", str(FORMAT_1 / "editor"), "--translator", str(FORMAT_1 / "translator")]
    main(["export", "-o", str(tmp_path / "first"), *models])
    assert not hub.repos
    with pytest.raises(SystemExit, match="not an empty folder"):
        main(["export", "-o", str(tmp_path / "first")])
    main(["export", "-o", str(tmp_path / "second"), "--upload", "me", *models])
    kinds = {repo: (entry["space"], entry["private"]) for repo, entry in hub.repos.items()}
    assert kinds == {"me/facesmith-maniclip": (0, 1), "me/facesmith-xploregan": (0, 1), "me/facesmith": (1, 1)}
    space = hub.files("me/facesmith")
    assert SpaceCard(space["README.md"].decode()).data.sdk_version.startswith("6.")
    assert b"torch" in space["requirements.txt"] and "facesmith/cli.py" in space
