"""The reader: which attributes a phrase's text embedding asks for, in which direction, and how strongly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from facesmith.compositing.colors import ColorTarget
from facesmith.hub import Network
from facesmith.image_text import DEFAULT_IMAGE_TEXT
from facesmith.maniclip.prohibitions import get_protected_scope, is_constraint
from facesmith.photo.scope import Scope

_SURE, _BEYOND_DOUBT = 0.4, 0.9
_WHOLE_FACE_SCOPE_COUNT = 4


@dataclass(frozen=True)
class Phrase:
    """How one phrase of a request was read."""

    text: str
    weight: float
    changes: tuple[str, ...]
    """What it changes, such as "blond hair" or "no eyeglasses"."""
    understood: bool
    """False if it asks for something that the editor cannot do. "A woman" is understood, and changes nothing."""
    scope: Scope
    token: Tensor
    """What the decoder reads: the text embedding, then the degree of each request."""
    gain: float = 1.0
    """A factor on its Δw, beside the user's `weight`."""
    degree: float = 1.0
    """Below 1 for "slightly" and above for "very"; `token` holds it too."""
    colors: tuple[ColorTarget, ...] = ()
    label: str = ""
    """Replaces `changes` in messages where it is more specific: "auburn hair" for "red hair"."""
    refusal: str = ""
    """Why all or part of it is not applied."""

    def format_changes(self) -> str:
        return self.label or ", ".join(self.changes)

    def __str__(self) -> str:
        nothing = "no change" if self.understood else "not something that Facesmith can do"
        reason = f": {self.refusal}" if self.refusal else ""
        return f'"{self.text}" → {self.format_changes() or nothing}{reason}'


def make_tokens(embeddings: Tensor, requests: Tensor) -> Tensor:
    return torch.cat([embeddings, requests], -1)


def _get_scope(attribute: dict[str, Any], is_removal: bool, protected: Scope) -> Scope:
    """The scope of one request, without the `protected` parts.

    A request that targets a protected part is more specific than the constraint and keeps its whole scope, as in
    "blond hair, but keep the hair long". A whole-face attribute, such as age, targets no single part.
    """
    names = attribute["scope"]
    scope = Scope.named([*names, *(attribute.get("un_scope", []) if is_removal else [])])
    if Scope.SHAVE in scope and Scope.MUSTACHE in protected:
        scope |= Scope.KEEP_MUSTACHE
    is_whole_face = not attribute["slot"] and len(names) >= _WHOLE_FACE_SCOPE_COUNT
    return scope if Scope.named(names[:1]) & protected and not is_whole_face else scope & ~protected


class Reader(Network):
    @register_to_config
    def __init__(
        self,
        attributes: Sequence[dict[str, Any]],
        image_text: str = DEFAULT_IMAGE_TEXT,
        text_dim: int = 768,
        hidden: int = 512,
    ) -> None:
        """attributes: for each, its `names` when added and removed, and some fields of `attributes.toml`."""
        super().__init__()
        self.norm = nn.BatchNorm1d(text_dim, eps=1e-4, affine=False)
        self.layers = nn.Sequential(nn.Dropout(0.2), nn.Linear(text_dim, hidden), nn.GELU(), nn.Dropout(0.2))
        self.head = nn.Linear(hidden + text_dim, 2 * len(attributes) + 3)

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Logits that each attribute is named and that it is to go, (phrases, attributes) each; then, (phrases,)
        each, the logit that the phrase only describes its subject, and the degree."""
        x = self.layers[0](self.norm(embeddings * embeddings.shape[1] ** 0.5))
        count = len(self.config.attributes)
        named, removed, rest = self.head(torch.cat([self.layers[1:](x), x], 1)).float().split([count, count, 3], 1)
        denial, describes, degree = rest.unbind(1)  # one sense of denial serves all attributes
        return named - 4, removed + denial[:, None], describes - 2, 1 + 0.1 * degree

    @torch.no_grad()
    def read(self, phrases: Sequence[tuple[str, float]], embeddings: Tensor) -> list[Phrase]:
        """A request that an earlier phrase made is not made again, so "happy and smiling" is one smile.

        A constraint requests nothing, and the parts that it names are removed from the other phrases' scopes.
        """
        attributes = self.config.attributes
        named, removed, describes, degrees = self(embeddings)
        constraints = {text for text, _ in phrases if is_constraint(text)}
        protected = Scope.union(get_protected_scope(text) for text, weight in phrases if weight and text in constraints)
        made: set[int] = set()
        read = []
        for row, (text, weight) in enumerate(phrases):
            asked: dict[str, int] = {}
            chances, order = named[row].sigmoid().sort(descending=True)
            for chance, index in zip(chances.tolist(), order.tolist(), strict=True):
                if text not in constraints and chance > (_BEYOND_DOUBT if attributes[index]["guarded"] else _SURE):
                    asked.setdefault(attributes[index]["slot"] or str(index), 2 * index + int(removed[row, index] > 0))
            new = [request for request in asked.values() if request not in made]
            made.update(new if weight else [])
            requests = embeddings.new_zeros(2 * len(attributes))
            degree = degrees[row].item()
            requests[new] = degree = 0.6 if degree < 0.78 else 1.25 if degree > 1.15 else 1.0
            changes = tuple(attributes[request // 2]["names"][request % 2] for request in new)
            scope = Scope.union(_get_scope(attributes[request // 2], bool(request % 2), protected) for request in new)
            removals = [attributes[request // 2] for request in new if request % 2]
            gain = attributes[new[0] // 2].get("un_gain" if removals else "gain", 1.0) if len(new) == 1 else 1.0
            understood = bool(asked) or text in constraints or bool(describes[row] > 0)
            token = make_tokens(embeddings[row], requests)
            read.append(Phrase(text, weight, changes, understood, scope, token, gain, degree))
        return read
