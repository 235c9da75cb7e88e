"""Linear probes on DINOv2, a network that no loss uses: CelebA's attributes, and where hair and background are."""

import hashlib
from dataclasses import dataclass

import cv2
import datasets
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from tqdm import trange
from transformers import AutoModel

from facesmith.evaluation.landmarks import Landmarker
from facesmith.hub import cache_folder, fetching
from facesmith.photo.parser import Part
from facesmith.pixels import to_tensor
from facesmith.tensor_files import load_tensors, save_tensors
from facesmith.training.data import load_split, stack_images
from facesmith.training.parser import read_parts
from facesmith.trunk import imagenet_normalize

BACKBONE = "facebook/dinov2-small"
_FACE_SIZE, _MASK_SIZE, _PATCH = 112, 336, 14
_MOST_FACES, _MOST_MASKS = 8000, 150


@dataclass(frozen=True)
class Masks:
    hair: np.ndarray
    background: np.ndarray


def fit_logistic(features: Tensor, labels: Tensor, decay: float) -> Tensor:
    """One classifier for each column of `labels`, its two classes weighted equally → (features + 1, columns)."""
    mean, spread = features.mean(0), features.std(0) + 1e-6
    x = (features - mean) / spread
    share = labels.mean(0).clamp(1e-3, 1 - 1e-3)
    balance = torch.where(labels > 0.5, 0.5 / share, 0.5 / (1 - share))
    weights = torch.zeros(x.shape[1] + 1, labels.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=100, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = F.binary_cross_entropy_with_logits(x @ weights[:-1] + weights[-1], labels, balance, reduction="sum")
        value = value / len(x) + decay * weights[:-1].square().sum()
        value.backward()
        return value

    with torch.enable_grad():
        optimizer.step(loss)
    slopes = weights.detach()[:-1] / spread[:, None]
    return torch.cat([slopes, (weights.detach()[-1] - mean @ slopes)[None]])


class Probes:
    """Fitted on first use, in about four minutes on two cores, and then read from the cache."""

    def __init__(self, attributes: str, masks: str, landmarker: Landmarker) -> None:
        with fetching(BACKBONE):
            self.backbone = AutoModel.from_pretrained(BACKBONE).eval().requires_grad_(False)
        faces = load_split(attributes, "train", download_limit=_MOST_FACES)
        parts = load_split(masks, "train", ("image", "mask"), download_limit=_MOST_MASKS)
        self.names = [name for name, kind in faces.features.items() if getattr(kind, "dtype", "") == "bool"]
        key = hashlib.sha256(f"{faces._fingerprint} {parts._fingerprint}".encode()).hexdigest()[:16]
        if not (path := cache_folder() / "judges" / f"{key}.safetensors").exists():
            fitted = {**self._fit_attributes(faces, landmarker), "masks": self._fit_masks(parts)}
            save_tensors(fitted, path)
        self.fitted = load_tensors(path)

    @property
    def accuracies(self) -> dict[str, float]:
        """Balanced, on the tenth of the faces that the fit left out."""
        return dict(zip(self.names, self.fitted["accuracies"].tolist(), strict=True))

    def attributes(self, pixels: np.ndarray, points: np.ndarray) -> dict[str, bool]:
        """The face is first put where the data set's faces are, by their mean landmarks."""
        size = 2 * _FACE_SIZE
        matrix = cv2.estimateAffinePartial2D(points, self.fitted["template"].numpy() * size, method=cv2.LMEDS)[0]
        crop = Image.fromarray(cv2.warpAffine(pixels, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE))
        logits = _apply(self.fitted["attributes"], self._face_features([crop]))[0]
        return dict(zip(self.names, (logits > 0).tolist(), strict=True))

    def masks(self, pixels: np.ndarray) -> Masks:
        """Of an FFHQ-aligned crop: pixels that are surely hair, and pixels that are probably background."""
        grid = _apply(
            self.fitted["masks"],
            self._patches(to_tensor(cv2.resize(pixels, (_MASK_SIZE,) * 2, interpolation=cv2.INTER_AREA)))[1],
        )
        hair, background = F.interpolate(grid.permute(0, 3, 1, 2), pixels.shape[:2], mode="bilinear")[0].numpy()
        return Masks(hair > 2.5, background > 0)

    def embed(self, images: Tensor) -> Tensor:
        """The class tokens of aligned faces, for a Fréchet distance."""
        return self._patches(F.interpolate(images, _FACE_SIZE, mode="bilinear", antialias=True))[0]

    def _patches(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The class token and the grid of patch tokens, channels last."""
        tokens = self.backbone(imagenet_normalize(images)).last_hidden_state
        return tokens[:, 0], tokens[:, 1:].unflatten(1, (images.shape[-1] // _PATCH, -1))

    def _face_features(self, images: list[Image.Image]) -> Tensor:
        whole, grid = self._patches(stack_images(images, _FACE_SIZE))
        return torch.cat([whole, F.adaptive_avg_pool2d(grid.permute(0, 3, 1, 2), (4, 1)).flatten(1)], 1)

    def _fit_attributes(self, faces: datasets.Dataset, landmarker: Landmarker) -> dict[str, Tensor]:
        faces = faces.select(range(min(len(faces), _MOST_FACES)))
        starts = trange(0, len(faces), 16, desc="fitting the judge", mininterval=2)
        features = torch.cat([self._face_features(faces[start : start + 16]["image"]) for start in starts])
        labels = torch.tensor([list(faces[name]) for name in self.names]).T.float()
        held = torch.arange(len(faces)) % 10 == 0
        weights = fit_logistic(features[~held], labels[~held], decay=0.03)
        right, truth = ((_apply(weights, features[held]) > 0) == labels[held]).float(), labels[held]
        accuracies = torch.stack([(right * side).sum(0) / side.sum(0) for side in (truth, 1 - truth)]).mean(0)
        pictures = [np.asarray(image.convert("RGB").resize((256, 256))) for image in faces[:100]["image"]]
        points = [landmarker.points(picture, box) / 256 for picture in pictures if (box := landmarker.box(picture))]
        return {"attributes": weights, "accuracies": accuracies, "template": torch.from_numpy(np.mean(points, 0))}

    def _fit_masks(self, data: datasets.Dataset) -> Tensor:
        features, labels = [], []
        for row in data.select(range(min(len(data), _MOST_MASKS))):
            features.append(self._patches(stack_images([row["image"]], _MASK_SIZE))[1].flatten(0, 2))
            parts = torch.from_numpy(read_parts(row["mask"], _MASK_SIZE // _PATCH)).flatten()
            labels.append(torch.stack([parts == Part.HAIR, parts == Part.BACKGROUND], 1).float())
        return fit_logistic(torch.cat(features), torch.cat(labels), decay=1e-3)


def _apply(weights: Tensor, features: Tensor) -> Tensor:
    return features @ weights[:-1] + weights[-1]
