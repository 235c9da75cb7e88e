"""A photo with one of its faces found."""

from dataclasses import dataclass

from PIL import Image

from facesmith.photo.frame import Frame
from facesmith.photo.io import Photo
from facesmith.photo.view import View


@dataclass(frozen=True, eq=False, repr=False)
class Portrait:
    photo: Photo
    frame: Frame
    canvas: View
    """The photo around the face, aligned and parsed."""

    @property
    def image(self) -> Image.Image:
        """The photo, upright and unedited."""
        return self.photo.to_image()

    def __repr__(self) -> str:
        height, width = self.photo.pixels.shape[:2]
        return f"<Face of {self.frame.size:.0f} px in {self.photo.name}, {width} × {height}>"
