"""Edit the face in a real photo from a sentence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from facesmith.errors import FacesmithError, InputError, ModelError, NoFaceError

if TYPE_CHECKING:
    from facesmith.inversion.face import Face
    from facesmith.maniclip.editor import ManiCLIPEditor
    from facesmith.xploregan.translator import XploreGANTranslator

__all__ = ["Face", "FacesmithError", "InputError", "ManiCLIPEditor", "ModelError", "NoFaceError", "XploreGANTranslator"]

# Imported on first use, so that `facesmith --help` does not wait for torch.
_LAZY = {
    "Face": "facesmith.inversion.face",
    "ManiCLIPEditor": "facesmith.maniclip.editor",
    "XploreGANTranslator": "facesmith.xploregan.translator",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'facesmith' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
