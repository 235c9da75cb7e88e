"""`facesmith convert`: other people's checkpoints as folders for `from_pretrained`."""

from pathlib import Path

from facesmith.checkpoints import read_checkpoint, under
from facesmith.errors import InputError, ModelError
from facesmith.files import atomic, check_new_folder
from facesmith.generators.rosinality import convert_stylegan2
from facesmith.hub import BUNDLED
from facesmith.inversion.e4e import convert_e4e
from facesmith.inversion.parts import ParsedRenderer, Parts
from facesmith.inversion.studio import Studio
from facesmith.irse import convert_arcface
from facesmith.maniclip.editor import ManiCLIPEditor
from facesmith.maniclip.official import convert_official
from facesmith.maniclip.reader import Reader
from facesmith.photo.parser import FaceParser


def convert(source: Path, output: Path, generator: Path | None = None) -> str:
    """Returns what was found, and the option that uses it."""
    check_new_folder(output)
    checkpoint = read_checkpoint(source)
    state = checkpoint.get("state_dict", {})
    if ("pos_encoder.pe" in state or "module.pos_encoder.pe" in state) != (generator is not None):
        raise InputError("An official ManiCLIP checkpoint needs its --generator, ffhq_256.pt, and no other takes one.")
    with atomic(output) as folder:
        if generator is not None:
            _official_editor(checkpoint, generator).save_pretrained(folder)
            return "official ManiCLIP, for --model"
        if "g_ema" in checkpoint:
            convert_stylegan2(checkpoint).save_pretrained(folder / "generator")
            return "StyleGAN2, for --generator"
        if "encoder.latlayer1.weight" in state:
            convert_e4e(checkpoint).save_pretrained(folder / "encoder")
            convert_stylegan2({"g_ema": under("decoder.", state)}).save_pretrained(folder / "generator")
            return "e4e and its StyleGAN2, for --generator"
        if "input_layer.0.weight" in checkpoint:
            convert_arcface(checkpoint).save_pretrained(folder)
            return "ArcFace, for --identity"
        raise ModelError(f"{source} is no checkpoint of rosinality's StyleGAN2, e4e, ArcFace or official ManiCLIP.")


def _official_editor(checkpoint: dict[str, object], generator: Path) -> ManiCLIPEditor:
    decoder, network = convert_official(checkpoint), convert_stylegan2(read_checkpoint(generator))
    if (network.num_layers, network.w_dim) != decoder.positions.shape:
        raise ModelError(f"{generator} is not the 256 px StyleGAN2 that the official ManiCLIP was trained on.")
    parser = FaceParser.from_pretrained(BUNDLED, "parser")
    studio = Studio(Parts(ParsedRenderer(network, parser), None, parser, str(generator)), "cpu")
    return ManiCLIPEditor(studio, Reader.from_pretrained(BUNDLED, "reader"), decoder)
