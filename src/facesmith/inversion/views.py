"""Renders of one face, as the compositor reads them."""

from functools import cached_property

import torch
from torch import Tensor

from facesmith.compositing.character import get_fine_detail
from facesmith.compositing.face_compositor import ShapeRenders
from facesmith.compositing.inputs import IMAGE_SIZE, ParsedImages, sum_channels
from facesmith.compositing.masks import HAIR_SCOPES
from facesmith.generators.base import WHOLE, Window
from facesmith.generators.renderer import Renderer, Sketch
from facesmith.hub import computing
from facesmith.photo.frame import CROP, place
from facesmith.photo.parser import CROP_SIZE, FaceParser, Part
from facesmith.photo.regions import region
from facesmith.photo.scope import Scope
from facesmith.utils.filters import downsample, resize, smoothstep

_GRID, _MARGIN = 64, 2  # a window's edges are in 64ths of the crop
_MAX_SHORTENING = 0.45


class Renders:
    """G(w) is drawn once. G(w + Δw) is drawn in detail only where the change may show."""

    def __init__(self, renderer: Renderer, parser: FaceParser, w: Tensor, dtype: torch.dtype) -> None:
        self.renderer, self._parser, self._w, self._dtype = renderer, parser, w, dtype

    @cached_property
    def sketch(self) -> Sketch:
        return self._draw(self._w)

    @cached_property
    def preview(self) -> ParsedImages:
        """G(w), by the preview head."""
        return _enlarge(self.sketch)

    def render_preview(self, delta_w: Tensor) -> ParsedImages:
        return _enlarge(self._draw(self._w + delta_w))

    def limit_overflow(self, delta_w: Tensor) -> Tensor:
        """`delta_w`, shortened if it pushes hair or a hat out of the render, where there is nothing to composite."""
        old, new = (_get_border_share(sketch) for sketch in (self.sketch, self._draw(self._w + delta_w)))
        return delta_w * (1 - _MAX_SHORTENING * smoothstep(new - old, 0.05, 0.3))

    @torch.no_grad()
    def render_pair(self, delta_w: Tensor, scope: Scope) -> ShapeRenders:
        (before, before_detail), sketch = self._full, self._draw(self._w + delta_w)
        preview = _enlarge(sketch)
        # Color and motion are also read outside the scope, so there the preview's change stands in.
        images, detail = before.images + preview.images - self.preview.images, before_detail.clone()
        window = (
            WHOLE if scope & HAIR_SCOPES else _find_window(region(scope, torch.maximum(before.parts, preview.parts)))
        )
        if window:
            large = self._finish(sketch, window)
            inside = images[(..., *place(window, CROP, IMAGE_SIZE))]
            inside.copy_(resize(large, inside.shape))
            detail[(..., *place(window, CROP, detail.shape[-1]))] = get_fine_detail(large, inside.shape)
        return ShapeRenders(before, self._parse(images), (before_detail, detail))

    @cached_property
    def _full(self) -> tuple[ParsedImages, Tensor]:
        large = self._finish(self.sketch, WHOLE)
        return self._parse(resize(large, (IMAGE_SIZE, IMAGE_SIZE))), get_fine_detail(large)

    def _draw(self, w: Tensor) -> Sketch:
        with torch.no_grad(), computing(w.device, self._dtype):
            return self.renderer.sketch(w[None])

    def _finish(self, sketch: Sketch, window: Window) -> Tensor:
        with torch.no_grad(), computing(self._w.device, self._dtype):
            return _to_unit_range(sketch.finish(window))

    def _parse(self, images: Tensor) -> ParsedImages:
        return ParsedImages(images, _to_parts(self._parser(2 * downsample(images) - 1)[0]))


def _find_window(mask: Tensor) -> Window | None:
    rows, columns = ((mask[0] > 0.1).any(dim).nonzero()[:, 0].tolist() for dim in (1, 0))
    if not rows:
        return None
    left, top = (max(0, _GRID * span[0] // CROP_SIZE - _MARGIN) / _GRID for span in (columns, rows))
    right, bottom = (min(_GRID, _GRID * span[-1] // CROP_SIZE + 1 + _MARGIN) / _GRID for span in (columns, rows))
    return left, top, right, bottom


def _get_border_share(sketch: Sketch) -> Tensor:
    """The share of hair and hat on the border, less its lowest quarter, where long hair belongs."""
    cover = sum_channels(sketch.logits.float().softmax(1), Part.HAIR, Part.HAT)[0, 0]
    sides = cover[: len(cover) * 3 // 4]
    return torch.cat([cover[1], sides[:, 1], sides[:, -2]]).mean()


def _to_unit_range(images: Tensor) -> Tensor:
    return images.float().mul(0.5).add_(0.5).clamp_(0, 1).contiguous()


def _to_parts(logits: Tensor) -> Tensor:
    return resize(logits.float().contiguous(), (CROP_SIZE, CROP_SIZE)).softmax(1)


def _enlarge(sketch: Sketch) -> ParsedImages:
    return ParsedImages(resize(_to_unit_range(sketch.images), (IMAGE_SIZE, IMAGE_SIZE)), _to_parts(sketch.logits))
