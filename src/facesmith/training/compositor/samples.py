"""The five kinds of training sample, drawn from the pools and augmented."""

from typing import NamedTuple

import torch
from torch import Tensor

from facesmith.compositing.hair_layout import get_hair_erase_mask
from facesmith.compositing.inputs import CompositorInputs, Material, make_identity_inputs, sum_channels
from facesmith.compositing.matting import estimate_matte
from facesmith.compositing.priors import BLACK_LEVEL, get_detail, get_smoothing, recolor
from facesmith.training import augmentation as augment
from facesmith.training.augmentation import sample_bernoulli, sample_field, sample_uniform
from facesmith.training.compositor.pools import STORED_FIELDS, Rows
from facesmith.training.tensor_data import sample_rows
from facesmith.utils.filters import blur, dilate, downsample, get_luminance, masked_mean, resize, smoothstep, warp


class Samples(NamedTuple):
    inputs: CompositorInputs
    target: Tensor
    """For an edit of a real photo, which has no target, the photo."""
    noise: Tensor
    """The grain in the photo and in the target, at unit deviation."""
    synthetic: Tensor
    """(batch, 1, 1, 1): 1 if the target is not a plain photograph."""


def _take(pool: Rows, indices: Tensor) -> Rows:
    """In [0, 1], with every other row mirrored."""
    rows = {name: values[indices] for name, values in pool.items()}
    return {name: torch.cat([x[::2], x[1::2].flip(3)]) / 255 for name, x in rows.items()}


def _draw(pool: Rows, count: int, frequencies: Tensor | None = None) -> Rows:
    first = next(iter(pool.values()))
    frequencies = torch.ones(len(first), device=first.device) if frequencies is None else frequencies
    return _take(pool, torch.multinomial(frequencies, count, replacement=True))


def _jitter(maps: Tensor, pixels: float) -> Tensor:
    """Imitates the parser's errors."""
    return warp(maps, sample_field(maps, 12, 2) * pixels * sample_uniform(maps, 0, 1) ** 2)


def _finish(inputs: CompositorInputs, target: Tensor, synthetic: Tensor) -> Samples:
    """Give photo and target one exposure, blur and grain, which the renders lack."""
    noise = torch.randn_like(target[:, :1])
    both = augment.shift_tones(torch.cat([inputs.photo, target], 1), 0.9, monochrome=0.03)
    photo, target = ((255 * augment.degrade(both, noise, max_blur=1.8, max_grain=0.035)).round() / 255).chunk(2, 1)
    hair = sum_channels(inputs.layout, Material.HAIR) ** 4 + 1e-6
    return Samples(inputs._replace(photo=photo, hair_color=masked_mean(target, hair)), target, noise, synthetic)


def _with_colors(samples: Samples, mask: Tensor, new_color: Tensor) -> Samples:
    colors = torch.cat([masked_mean(samples.inputs.photo, mask**4), new_color], 1).expand(-1, -1, *mask.shape[2:])
    return samples._replace(inputs=samples.inputs._replace(color_mask=mask, colors=colors))


def _to_inputs(rows: Rows) -> CompositorInputs:
    return make_identity_inputs(rows["photo"], rows["layout"])._replace(**{name: rows[name] for name in STORED_FIELDS})


class Sampler:
    def __init__(self, photos: Rows, edits: Rows, pairs: Rows, backgrounds: Tensor) -> None:
        """The pools are those of `describe_photos` (with `photo`), `edit_photos` and `make_generated_pairs`."""
        self.photos, self.edits, self.pairs, self.backgrounds = photos, edits, pairs, backgrounds
        self.donors = {name: photos[name] for name in ("photo", "layout")}
        chunks = zip(photos["photo"].split(64), photos["layout"].split(64), strict=True)
        self.palette = torch.cat([masked_mean(x / 255, sum_channels(y / 255, Material.HAIR) ** 4) for x, y in chunks])
        areas = torch.cat([(x / 255).mean((2, 3)) for x in photos["layout"].split(64)])
        hair_area, has_hair = areas[:, Material.HAIR], (areas[:, Material.HAIR] > 0.05) + 1e-6
        level, warmth = (
            get_luminance(self.palette).flatten(),
            (self.palette[:, 0] / (self.palette[:, 1] + 0.02)).flatten(),
        )
        # Fair, gray and red hair are rare, and are what must be learned from real targets.
        self.target_frequencies = has_hair * (
            0.3 + 3 * smoothstep(level, 0.33, 0.55) + 2.5 * smoothstep(warmth, 1.45, 1.8)
        )
        self.source_frequencies = has_hair * (
            1 + smoothstep(level, 0.25, 0.1) + 1.5 * smoothstep(level, 0.3, 0.45) * smoothstep(warmth, 1.2, 1.05)
        )
        self.uncovered_frequencies = 1 + 3 * smoothstep(hair_area, 0.22, 0.05) + 12 * areas[:, Material.CLOTHES]
        self.covering_frequencies = 0.1 + hair_area + 2 * areas[:, Material.HAT]

    def _draw_photos(
        self, count: int, frequencies: Tensor, background_share: float
    ) -> tuple[Rows, Tensor, Tensor, Tensor]:
        """Rows, the person's opacity and colors, and which rows were given a synthetic background."""
        rows = _draw(self.photos, count, frequencies)
        photo, layout = rows["photo"], rows["layout"]
        skin = resize(blur(sum_channels(layout, Material.SKIN) + rows["lips"], 1.5), photo.shape)
        photo = photo.clamp_min(1e-4) ** (1 + skin * sample_bernoulli(photo, 0.2) * sample_uniform(photo, 0, 0.9))
        opacity, colors = estimate_matte(
            photo, 1 - sum_channels(layout, Material.BACKGROUND), sum_channels(layout, Material.HAIR)
        )
        synthetic = sample_bernoulli(photo, background_share)
        rows["photo"] = torch.lerp(photo, torch.lerp(sample_rows(self.backgrounds, count), colors, opacity), synthetic)
        return rows, opacity, colors, synthetic

    def sample_recolored(self, count: int) -> Samples:
        """The target is a real photo, and the input is that photo with its hair, lips or skin in another color."""
        rows, _, _, synthetic = self._draw_photos(count, self.target_frequencies, 0.25)
        target, layout = rows["photo"], rows["layout"]
        kind, hair = sample_uniform(target, 0, 1), sum_channels(layout, Material.HAIR)
        is_hair = (kind < 0.9).float()
        mask = torch.where(
            kind < 0.9, hair, torch.where(kind < 0.97, rows["lips"], sum_channels(layout, Material.SKIN))
        )
        grown = torch.lerp(mask, blur(dilate(mask, 1), 0.7), is_hair * sample_uniform(mask, -0.5, 1.5).clamp(0, 1))
        opacity, foreground = estimate_matte(target, grown, hair * is_hair)
        color = masked_mean(target, mask**4)
        source_color = self.palette[torch.multinomial(self.source_frequencies, count, replacement=True)]
        shifted = color * augment.sample_tint(color, 0.45) * sample_uniform(color, 0.7, 1.35)
        source_color = torch.lerp(shifted, source_color * sample_uniform(color, 0.7, 1.1), is_hair)
        dyed = torch.lerp(
            recolor(foreground, color, source_color), _imitate_hair(foreground, color, source_color), is_hair
        )
        source = target + opacity ** sample_uniform(opacity, 0.6, 1.1) * (dyed - foreground)
        vivid = (
            get_luminance(color)
            * sample_uniform(color, 0.6, 1)
            * torch.lerp(
                augment.sample_tint(color, 0.05), augment.sample_tint(color, 1.5), sample_bernoulli(color, 0.6)
            )
        )
        tinted = is_hair * sample_bernoulli(color, 0.2)
        target = target + tinted * opacity * (recolor(foreground, color, vivid) - foreground)
        layout, mask = _jitter(torch.cat([layout, mask], 1), 3).split([len(Material), 1], 1)
        samples = _finish(make_identity_inputs(source, layout), target, synthetic)
        return _with_colors(samples, mask, masked_mean(samples.target, mask**4))

    def sample_color_edits(self, count: int, colors: Tensor) -> Samples:
        """Real hair that is to take one of `colors`."""
        rows, _, _, synthetic = self._draw_photos(count, self.source_frequencies, 0.15)
        samples = _finish(make_identity_inputs(rows["photo"], rows["layout"]), rows["photo"], synthetic)
        return _with_colors(
            samples,
            sum_channels(rows["layout"], Material.HAIR),
            colors[torch.randint(len(colors), (count,), device=colors.device)],
        )

    def sample_uncovered(self, count: int) -> Samples:
        """The target is a real photo. The input lacks what other hair, a beard or glasses would have covered."""
        rows, opacity, colors, synthetic = self._draw_photos(count, self.uncovered_frequencies, 0.45)
        target, layout = rows["photo"], rows["layout"]
        own_hair, backdrop = (
            sum_channels(layout, Material.HAIR, Material.HAT),
            sum_channels(layout, Material.BACKGROUND, Material.CLOTHES),
        )
        donors, affine = (
            _draw(self.donors, count, self.covering_frequencies),
            augment.sample_affine(target, (0.8, 1.1), 10, 0.08),
        )
        donor, donor_hair = (
            augment.transform(x, affine)
            for x in (donors["photo"], sum_channels(donors["layout"], Material.HAIR, Material.HAT))
        )
        donor_hair = donor_hair * sample_bernoulli(target, 0.8) * (1 - rows["inner_features"])
        old_hair = _jitter(donor_hair, 3)
        changed = smoothstep((old_hair - own_hair).abs(), 0.3, 0.7) * (
            sample_field(old_hair, 3) > sample_uniform(target, -2.5, 0.3)
        )
        hair_erase = get_hair_erase_mask(old_hair, own_hair, changed, backdrop, int(torch.randint(4, 10, ())))
        kind = sample_uniform(target, 0, 1)
        on_face = (kind > 0.76) & (rows["glasses"].amax((2, 3), keepdim=True) < 0.5)
        face_erase = torch.where(
            kind > 0.89, rows["beard"], torch.where(kind > 0.79, _jitter(rows["frames"], 4), rows["mouth"])
        )
        erase = torch.where(
            on_face, smoothstep(blur(face_erase, 0.8), 0.2, 0.6), hair_erase * (1 - rows["inner_features"])
        )

        # What was erased leaves stray hairs and a shadow around the mask.
        remnant, remnant_color = estimate_matte(donor, donor_hair, donor_hair)
        nearby = resize(blur(dilate(erase, 3), 1.5) * (1 - own_hair) * ~on_face, target.shape)
        shadow = blur(torch.where(on_face, erase, donor_hair * erase), 3.5) * (
            1 - sum_channels(layout, Material.BACKGROUND, Material.HAIR)
        )
        source = target * (1 - resize(shadow, target.shape) * sample_uniform(target, -0.3, 0.9).clamp_min(0))
        source = torch.lerp(source, remnant_color, remnant * nearby)

        # The guide has the photo's own hair, which is then an exact target, and mostly the face of its inversion.
        rendered = rows["shared_face"] * (1 - dilate(sum_channels(layout, Material.FEATURES) * erase, 2))
        rendered = smoothstep(blur(rendered, 2), 0.5, 0.95) * sample_bernoulli(target, 0.7)
        guide = torch.lerp(colors, rows["render"], resize(rendered, target.shape))
        person = opacity * resize(1 - sum_channels(layout, Material.CLOTHES), target.shape)
        surroundings = (
            sample_uniform(target, 0.1, 0.8) * augment.sample_tint(target, 0.4) * (1 + 0.12 * sample_field(target, 6))
        )
        light = 0.15 * sample_field(own_hair, 4) * sample_uniform(target, 0, 1) + own_hair * (
            0.025 * sample_field(own_hair, 5, 3) + sample_uniform(target, -0.3, 0.3)
        )
        guide = guide.addcmul(get_detail(guide), sample_uniform(target, -0.45, 0.3)) * resize(
            0.8 * light.exp(), target.shape
        )
        guide = augment.shift_tones(torch.lerp(surroundings, guide, person), 0.9)
        guide_mask = (1 - backdrop) * torch.maximum(_jitter(1 - backdrop, 3), own_hair)
        inputs = make_identity_inputs(source, layout)._replace(
            before=guide, after=guide, erase_mask=erase, guide_mask=guide_mask
        )
        return _finish(inputs, target, synthetic)

    def sample_generated(self, count: int) -> Samples:
        """An edit within a generated face, overlaid with the skin detail of a real one."""
        rows, donors = _draw(self.pairs, count), _draw(self.donors, count)
        inputs, photo, target = _to_inputs(rows), rows["photo"], rows["target"]
        # With content that no guide shows, the best prediction is a blur. So most guides get the target's own.
        strong = smoothstep(blur(get_luminance(downsample(target - photo).abs()), 1.5), 0.04, 0.12)
        strong = resize(torch.maximum(strong, dilate(inputs.erase_mask, 1)), photo.shape)
        exact = torch.lerp(inputs.before + target - photo, target, strong)
        mask = resize(dilate(torch.maximum(inputs.transfer_mask, inputs.erase_mask), 1), photo.shape)
        after = torch.lerp(inputs.after, exact, mask * sample_bernoulli(photo, 0.75))
        skin = smoothstep(blur(sum_channels(donors["layout"], Material.SKIN), 2), 0.9, 1) * sum_channels(
            inputs.layout, Material.SKIN
        )
        detail = (
            get_detail(donors["photo"])
            / (donors["photo"] + 0.1)
            * resize(skin, photo.shape)
            * sample_uniform(photo, 0.3, 1.8)
        )
        remaining = (1 - strong) * (1 - 0.8 * get_smoothing(get_detail(photo), get_detail(target)))
        light = (0.25 * sample_field(photo, 4) * sample_uniform(photo, 0, 1)).exp()
        photo, target = light * photo * (1 + detail), light * target * (1 + detail * remaining)
        return _finish(inputs._replace(photo=photo, after=after), target, torch.ones_like(photo[:, :1, :1, :1]))

    def sample_shape_edits(self, count: int) -> Samples:
        """Edits of real photos, exactly as at inference."""
        inputs = _to_inputs(_draw(self.edits, count))
        samples = _finish(inputs, inputs.photo, torch.zeros_like(inputs.photo[:, :1, :1, :1]))
        old, new = (masked_mean(x, inputs.guide_mask) + BLACK_LEVEL for x in (inputs.photo, samples.inputs.photo))
        hair = sum_channels(inputs.layout, Material.HAIR) ** 4 + 1e-6
        weight = smoothstep((masked_mean(inputs.photo, hair) - inputs.hair_color).abs().amax(1, keepdim=True), 0.3, 0)
        ratio = torch.lerp(
            new / old,
            (samples.inputs.hair_color + BLACK_LEVEL) / (masked_mean(inputs.photo, hair) + BLACK_LEVEL),
            weight,
        )
        return samples._replace(
            inputs=samples.inputs._replace(hair_color=(inputs.hair_color + BLACK_LEVEL) * ratio - BLACK_LEVEL)
        )


def _imitate_hair(foreground: Tensor, color: Tensor, new_color: Tensor) -> Tensor:
    """Hair in `new_color`. Where that is darker, it also gets the gloss and the crushed shadows of real dark hair."""
    old, new = ((x + BLACK_LEVEL).log() for x in (color, new_color))
    darkening = get_luminance(old - new).tanh()
    deviation = (foreground.clamp_min(0) + BLACK_LEVEL).log() - old
    shading = get_luminance(deviation)
    strands = shading - resize(blur(downsample(shading), 2), shading.shape)
    gains = (1 + darkening * sample_uniform(color, -0.15, 0.75) for _ in range(2))
    variation = 0.05 * sample_field(shading, 6, 3) * sample_uniform(color, 0, 1) + (
        deviation - shading
    ) * sample_uniform(color, 0.1, 1)
    dyed = (new + next(gains) * (shading - strands) + next(gains) * strands + variation).clamp_max(
        0
    ).exp() - BLACK_LEVEL
    gloss = (sample_field(shading, 9) + 2 * shading - 0.5).clamp(0, 2) * (1 + 5 * strands).clamp(0, 3)
    dyed = dyed + darkening.clamp_min(0) * gloss * 0.12 * sample_uniform(color, 0, 1) * augment.sample_tint(color, 0.25)
    floor = new_color * sample_uniform(color, 0, 0.9) ** 2 * darkening.clamp_min(0)
    return torch.maximum(dyed, floor) + 0.004 * sample_uniform(color, 0, 1) * torch.randn_like(dyed)
