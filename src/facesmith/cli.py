"""The `facesmith` command. Each subcommand imports what it needs, so `--help` and bad arguments answer at once."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

from facesmith.checks import check_weight
from facesmith.errors import FacesmithError, InputError, ModelError
from facesmith.evaluation.options import BlindOptions, PaperOptions

if TYPE_CHECKING:
    from PIL import Image

    from facesmith import ManiCLIPEditor, XploreGANTranslator

Output = Annotated[Path, tyro.conf.arg(aliases=["-o"])]


def _say(*lines: object) -> None:
    print(*lines, sep="\n", file=sys.stderr)


@dataclass(frozen=True)
class Models:
    """Which models run, and where."""

    model: str | None = None
    """A Hub id or a folder, instead of the bundled model."""
    generator: str | None = None
    """stylegan2-ffhq-1024, which comes with e4e, or a folder that `facesmith convert` wrote."""
    detector: str = "hog"
    """hog; or for turned heads yunet, or the path of YuNet's file."""
    device: str | None = None
    """Such as cpu or cuda. The best one by default."""
    dtype: Literal["float32", "bfloat16"] | None = None
    """By default bfloat16 on a GPU that has it."""

    def get_identity(self) -> list[object]:
        """What determines the results: the models' names, and the timestamps of bundled and local weights."""
        names = [self.model, self.generator, self.detector]
        directories = [Path(__file__).parent, *(Path(name) for name in names if name)]
        weights = sorted(path for directory in directories for path in directory.glob("**/*.safetensors"))
        return [*names, *(path.stat().st_mtime_ns for path in weights)]

    def editor(self) -> "ManiCLIPEditor":
        with _loading():
            from facesmith import ManiCLIPEditor

            options = asdict(self)
            return ManiCLIPEditor.from_pretrained(options.pop("model"), **options)

    def translator(self) -> "XploreGANTranslator":
        with _loading():
            from facesmith import XploreGANTranslator

            options = asdict(self)
            return XploreGANTranslator.from_pretrained(options.pop("model"), **options)


ModelOptions = Annotated[Models, tyro.conf.arg(name="")]
_BUNDLED = Models()


@contextmanager
def _loading() -> Iterator[None]:
    """Imports make a million objects that live to the end, and the garbage collector would visit them over and over."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def edit(
    source: tyro.conf.Positional[Path],
    text: tyro.conf.Positional[str],
    output: Output,
    strength: float = 1.0,
    face: int | Literal["all"] = 0,
    like: Path | None = None,
    compare: tuple[str, ...] = (),
    strengths: tuple[float, ...] = (),
    w: Path | None = None,
    save_w: Path | None = None,
    save_delta_w: Path | None = None,
    overwrite: bool = False,
    models: ModelOptions = _BUNDLED,
) -> None:
    """Edit a photo, or every photo in a folder, from a sentence.

    Args:
        source: A photo or a folder of photos, with its subfolders.
        text: What to change, such as "blond hair and a big smile"; or a .safetensors or .npy file with a delta w.
        output: The file to write, or for a folder the folder.
        strength: 0 returns the photo, and 1 is the edit as trained.
        face: Which face of a group: counted from the largest, which is 0, or all.
        like: The photo from which "hair colour", "lip colour" or "eye colour" is copied.
        compare: More sentences. The output is then a labelled sheet.
        strengths: Several strengths, instead of --strength. The output is then a labelled sheet.
        w: A .safetensors or .npy file with the face's latent, to use instead of the encoder's.
        save_w: A .safetensors or .npy file to write the face's latent to.
        save_delta_w: A .safetensors or .npy file to write the edit's delta w to, multiplied by the strength.
        overwrite: Replace any output that exists. Otherwise a folder run replaces only its own earlier results.
            An input is never replaced.
    """
    from facesmith.edit_options import EditOptions
    from facesmith.jobs import plan_jobs, run_jobs

    if strengths and strength != 1:
        raise InputError("Pass --strength or --strengths, not both.")
    check_weight("strength", strength)
    is_sheet = bool(compare or strengths)
    options = EditOptions([text, *compare], [*strengths] or [strength], is_sheet, face, like, w, save_w, save_delta_w)
    options.check_files(source, overwrite)
    plan = plan_jobs(source, output, overwrite, ["edit", options.get_identity(), models.get_identity()])
    for job in plan.jobs:
        options.check_not_input(job.target)
    editor = models.editor()
    with _loading():
        from facesmith.edit_command import edit_photo, read_edits

        edits = read_edits(options, editor, _say)
        editor.texts.unload()
    run_jobs(plan, partial(edit_photo, options, editor, edits, _say))


def translate(
    source: tyro.conf.Positional[Path],
    cluster: list[int],
    output: Output,
    method: Literal["latent", "network"] = "latent",
    strength: float = 1.0,
    text: str | None = None,
    face: int | Literal["all"] = 0,
    overwrite: bool = False,
    models: ModelOptions = _BUNDLED,
) -> None:
    """Give a photo, or every photo in a folder, what sets a discovered cluster apart.

    Args:
        source: A photo or a folder of photos, with its subfolders.
        cluster: One or more ids. `facesmith clusters` lists them.
        output: The file to write, or for a folder the folder.
        method: Through the generator's latent space, or through the paper's network.
        strength: 0 returns the photo, and 1 reaches the cluster.
        text: A text edit to make as well, with the latent method.
        face: Which face of a group: counted from the largest, which is 0, or all.
        overwrite: Replace any output that exists. Otherwise a folder run replaces only its own earlier results.
            An input is never replaced.
    """
    from facesmith.jobs import plan_jobs, run_jobs
    from facesmith.pipelines.selection import parse_request, select_portraits

    check_weight("strength", strength)
    selection = None if text is None else parse_request(text)[1]
    request = ["translate", cluster, method, text, strength, face, models.get_identity()]
    plan, translator, along_with = plan_jobs(source, output, overwrite, request), models.translator(), None
    _say(*(translator.clusters[index] for index in translator.check(cluster, method, strength, text is not None)))
    if text is not None:
        editor = replace(models, model=None).editor()
        _say(*(phrases := editor.read(text)))
        translator.studio, along_with = editor.studio, partial(editor.change, phrases=phrases)

    def work(path: Path) -> "Image.Image":
        portraits = select_portraits(translator.finder(method), path, face, selection, _say)
        return translator.apply(portraits, cluster, method, strength, along_with)

    run_jobs(plan, work)


def clusters(model: str | None = None) -> None:
    """List a translator's clusters.

    Args:
        model: A Hub id or a folder, instead of the bundled translator.
    """
    print(*Models(model, device="cpu").translator().clusters, sep="\n")


def discover(
    source: tyro.conf.Positional[str],
    k: int = 50,
    output: Output = Path("discovered"),
    space: str = "dino",
    checkpoint: Path | None = None,
    labels: str | None = None,
    aligned: bool = False,
    generated: int = 2000,
    device: str | None = None,
) -> None:
    """Find the attributes in unlabeled faces, and write a report and a translator for them.

    Args:
        source: A folder of ordinary photos, or a data set of aligned faces: Hub id or folder.
        k: How many clusters.
        output: Each space and k gets a folder in it, and they share its cache.
        space: The features: dino, texture or shape; or with a checkpoint, bagnet17 or resnet50-sin.
        checkpoint: The authors' weights for bagnet17 or resnet50-sin.
        labels: A data set's column to group by, instead of clustering.
        aligned: The folder's pictures are aligned already, so look for no face in them.
        generated: How many generated faces the latent method is fitted on.
        device: Such as cpu or cuda. The best one by default.
    """
    with _extra("train"):
        from facesmith.xploregan.discover import Discovery, discover

    folder, skipped = discover(Discovery(source, k, space, checkpoint, labels, aligned, generated), output, device)
    for reason in skipped:
        _say(f"Skipped {reason}")
    _say(f"Wrote {folder / 'report.html'}. Use the clusters with --model {folder / 'model'}")


@contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModelError(f"This command needs {error.name}: install Facesmith with its `{name}` extra.") from error


def app(translator: str | None = None, port: int | None = None, models: ModelOptions = _BUNDLED) -> None:
    """Serve the app on this machine.

    Args:
        translator: A Hub id or a folder, instead of the bundled translator. --model names the editor.
        port: By default the first free one from 7860.
    """
    from facesmith.ui.app import serve

    serve(models.editor(), replace(models, model=translator).translator(), port)


def convert(checkpoint: tyro.conf.Positional[Path], output: Output, generator: Path | None = None) -> None:
    """Turn a checkpoint of rosinality's StyleGAN2, e4e, ArcFace or official ManiCLIP into a folder that loads here.

    Args:
        checkpoint: The file. No code in it is run.
        output: The folder to write.
        generator: For official ManiCLIP, its ffhq_256.pt.
    """
    from facesmith.convert import convert

    _say(f"Wrote {output}: {convert(checkpoint, output, generator)}.")


def export(
    output: Output,
    model: str | None = None,
    translator: str | None = None,
    upload: str | None = None,
    public: bool = False,
) -> None:
    """Build a model repo for the editor and for the translator, and a Space that runs on its own.

    Args:
        output: The folder to write.
        model: A Hub id or a folder, instead of the bundled editor.
        translator: A Hub id or a folder, instead of the bundled translator.
        upload: Your name or organization on the Hub, to upload all three to.
        public: Make the repos that are created public.
    """
    from facesmith.files import check_new_folder

    check_new_folder(output)
    from facesmith.export import export, upload_export

    export(Models(model, device="cpu").editor(), Models(translator, device="cpu").translator(), output)
    _say(f"Wrote {output}.")
    if upload:
        _say(*upload_export(output, upload, not public))


def evaluate(
    photos: tyro.conf.Positional[Path],
    output: Output,
    attributes: str = "flwrlabs/celeba",
    masks: str = "eurecom-ds/celeba_hq_mask",
    suite: str = "basic",
    pattern: str = "*",
    limit: int | None = None,
    model: str | None = None,
    device: str | None = None,
    paper: Annotated[PaperOptions, tyro.conf.arg(name="")] = PaperOptions(),  # noqa: B008
    blind: Annotated[BlindOptions, tyro.conf.arg(name="")] = BlindOptions(),  # noqa: B008
) -> None:
    """Measure edits on a folder of portraits, and write a table and contact sheets.

    Args:
        photos: The folder. A people.csv in it, with columns face_id and face_eth, adds figures for each group.
            For the suite maniclip, a file of captions; for blind-score, the output of blind with its answers.csv.
        output: The folder to write to.
        attributes: A data set with CelebA's attributes, to fit the judge on. Hub id or folder.
        masks: A data set with CelebAMask-HQ's masks, to fit the judge on. Hub id or folder.
        suite: Sentences: basic, reworded, negated, combined, weights, sex, or language for the last five.
            Clusters: clusters. The papers' own: maniclip or xploregan. A blind test: blind, then blind-score.
        pattern: Which files of the folder.
        limit: Use only this many photos, evenly spaced.
        model: A Hub id or a folder, instead of the bundled editor or translator.
        device: Such as cpu or cuda. The best one by default.
    """
    with _extra("evaluate"):
        from facesmith.evaluation.run import run_evaluation

    print(run_evaluation(photos, output, attributes, masks, suite, pattern, limit, model, device, paper, blind))


def main(arguments: list[str] | None = None) -> None:
    commands: dict[str, Callable[..., None]] = {
        command.__name__: command for command in (edit, translate, clusters, discover, app, evaluate, convert, export)
    }
    try:
        tyro.extras.subcommand_cli_from_dict(
            commands, prog="facesmith", args=arguments, description="Edit the face in a photo."
        )
    except FacesmithError as error:
        sys.exit(str(error))
    except OSError as error:
        if error.filename is None:
            raise
        from facesmith.jobs import format_os_error

        sys.exit(format_os_error(error))
    except KeyboardInterrupt:
        sys.exit(130)
