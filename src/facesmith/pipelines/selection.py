"""Choosing the faces of a group from the words of a request, such as "the second from the left" or "everyone"."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from facesmith.errors import InputError
from facesmith.maniclip.prohibitions import is_constraint
from facesmith.maniclip.prompts import Prompt, split, weighted_phrases
from facesmith.photo.frame import Frame
from facesmith.photo.io import Photo, PhotoSource, read_photo

if TYPE_CHECKING:  # the command line parses a request before it imports torch
    from facesmith.photo.align import Choice, FaceFinder
    from facesmith.photo.portrait import Portrait

Notify = Callable[[str], object]

_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
_ORDINAL = rf"(?P<ordinal>{'|'.join(_ORDINALS)}|[1-9]\d?(?:st|nd|rd|th))"
_NEUTRAL_NOUN = r"(?:person|face|one)"
_NOUN = (
    rf"(?:{_NEUTRAL_NOUN}|man|woman|guy|girl|boy|lady|gentleman|kid|child|baby|friend|mother|father|mom|mum|dad|"
    r"sister|brother|wife|husband|son|daughter|bride|groom|grandma|grandpa)"
)
_PLURAL_NOUN = r"(?:people|persons|faces|ones|men|women|guys|girls|boys|ladies|kids|children|friends)"
_SIDE = r"(?P<side>left|right|middle|cent(?:er|re))"
_BODY_PART = r"(?:cheek|eye|eyebrow|brow|ear|temple|shoulder)\b"
_PHOTO_SUFFIX = r"(?:[ -]hand)?(?: side)?(?: (?:of|in) (?:the|this) (?:photo|picture|image|group))?"
_SUBJECT = rf"(?:(?:the|that|this|my|our) (?:(?!(?:of|on|and|to|from|for|the)\b)[\w-]+ ){{0,2}}?|^){_NOUN}"
_SELECTOR = re.compile(
    "|".join(
        # Each alternative has its own group names.
        rf"\b(?:{pattern.replace('?P<side>', f'?P<side{i}>').replace('?P<ordinal>', f'?P<ordinal{i}>')})\b"
        for i, pattern in enumerate(
            [
                rf"(?:the )?(?:{_NOUN} )?{_ORDINAL} (?:{_NEUTRAL_NOUN} )?(?:from|on) (?:the )?{_SIDE}{_PHOTO_SUFFIX}",
                rf"{_SUBJECT} (?:who is |standing |sitting )?(?:on|at|to|in) the (?:far )?{_SIDE}{_PHOTO_SUFFIX}",
                rf"(?:the )?(?:far )?{_SIDE}(?:[ -]?most(?: {_NOUN})?|(?:-hand)? {_NOUN})",
                r"(?P<all>every(?:one|body)|(?:every|each) (?:face|person)|all of (?:them|us)|(?:them|us) all|"
                r"all (?:of )?(?:the )?(?:faces|people))(?! else)(?: in (?:the|this) (?:photo|picture|image|group))?",
                r"(?P<both>both of (?:them|us)|(?:them|us) both|both (?:faces|people))",
            ]
        )
    ),
    re.IGNORECASE,
)
_DESCRIPTION = re.compile(
    rf"\b(?:(?:on|at|to|in|from) (?:the|my|his|her|our) (?:\w+ )?{_SIDE}\b(?! (?:side|{_BODY_PART}))|"
    rf"(?:the|that) (?:[\w-]+ ){{0,2}}{_NOUN} (?:in|wearing|with|holding|behind|next|beside|between|who|at|on)\b"
    r"(?! (?:the|this) (?:photo|picture|image)\b)|"
    rf"the (?!same\b)(?:[\w-]+ )(?!face){_NOUN}\b|(?:the|both|all|two|three) {_PLURAL_NOUN}\b|every(?:one|body) else)",
    re.IGNORECASE,
)
_QUALIFIER = re.compile(
    rf"^ (?:of|who|wearing|in|on|at|with (?:a|an|the))\b|^,? (?:except|apart|other than|but (?!keep|don|do |leave))|"
    rf"^ (?:and|or) (?:{_SUBJECT}|me)\b",
    re.IGNORECASE,
)
_RELATION = re.compile(
    r"\b(?:except(?: for)?|but|not|than|next to|(?:left|right|front) of|beside|behind) $", re.IGNORECASE
)
_RESTRICTED_COUNT = re.compile(rf"{_ORDINAL} (?!{_NEUTRAL_NOUN}){_NOUN}", re.IGNORECASE)  # counts only women, say
_PLACEHOLDER = "the person"
_HINT = 'name a position, such as "the second from the left", or "everyone"'


@dataclass(frozen=True)
class Selection:
    text: str
    kind: Literal["left", "right", "middle", "all", "both", "description"]
    """A description, as by clothes, identifies a face only if the photo has no other."""
    index: int = 0
    """Counted from the left or right."""

    def choose_frames(self, frames: Sequence[Frame], photo: Photo, notify: Notify) -> list[Frame]:
        """Left and right are the viewer's."""
        count, ordered = len(frames), sorted(frames, key=lambda frame: frame.centre.real, reverse=self.kind == "right")
        found = f"{count} face{'s were' if count > 1 else ' was'} found in {photo.name}"
        if self.kind == "all" or (self.kind, count) in (("both", 2), ("description", 1)):
            return list(frames)
        if self.kind == "description":
            raise InputError(f'"{self.text}" cannot choose a face, and {found}: {_HINT}.')
        index = count // 2 if self.kind == "middle" else self.index
        # A single face on the opposite side implies that the intended one was not detected.
        offset = (ordered[0].centre.real / photo.pixels.shape[1] - 0.5) * (-1 if self.kind == "right" else 1)
        is_opposite = count == 1 and self.kind != "middle" and offset > 0.05
        if self.kind == "both" or index >= count or is_opposite or (self.kind == "middle" and count % 2 == 0):
            raise InputError(f'"{self.text}" matches no face: {found}.')
        if count != 2:
            side = "right" if self.kind == "right" else "left"
            notify(f'{found}; "{self.text}" is taken as number {index + 1} from the {side}.')
        return [ordered[index]]


def _to_selection(match: re.Match[str]) -> Selection:
    groups = {name.rstrip("0123456789"): value.lower() for name, value in match.groupdict().items() if value}
    if "side" not in groups:
        return Selection(match[0], "all" if "all" in groups else "both")
    ordinal, side = groups.get("ordinal", "first"), groups["side"]
    index = _ORDINALS.index(ordinal) if ordinal in _ORDINALS else int(ordinal[:-2]) - 1
    return Selection(match[0], "left" if side == "left" else "right" if side == "right" else "middle", index)


def parse_request(prompt: Prompt) -> tuple[list[tuple[str, float]], Selection | None]:
    """The weighted phrases of `prompt` without the words that choose faces, and that choice."""
    weighted_phrases(prompt)
    phrases, selections = [], []
    for sentence, weight in ({prompt: 1.0} if isinstance(prompt, str) else prompt).items():
        text = " ".join(sentence.replace("\n", ";").split())
        for match in _SELECTOR.finditer(text):
            is_qualified = _RELATION.search(text[: match.start()]) or _QUALIFIER.match(text[match.end() :])
            if is_qualified or _RESTRICTED_COUNT.search(match[0]):
                selections.append(Selection(text, "description"))
            else:
                selections.append(_to_selection(match))
        remainder = _SELECTOR.sub(_PLACEHOLDER, text)
        phrases += [(phrase, float(weight)) for phrase in split(remainder)]
        constraints = ", ".join(filter(is_constraint, split(remainder)))
        is_protected = remainder != text and re.search(rf"{_PLACEHOLDER}(?!'s)", constraints)  # "leave ... alone"
        descriptions = _DESCRIPTION.finditer(_SELECTOR.sub("them", text))
        if is_protected or any(match[0].lower() not in constraints for match in descriptions):
            selections.append(Selection(text, "description"))
    if description := next((selection for selection in selections if selection.kind == "description"), None):
        return phrases, description
    if len({(selection.kind, selection.index) for selection in selections}) > 1:
        names = " and ".join(f'"{selection.text}"' for selection in selections)
        raise InputError(f"One request applies to one choice of faces, not to {names}: edit them one after the other.")
    return phrases, selections[0] if selections else None


def select_portraits(
    finder: FaceFinder, source: PhotoSource, face: Choice, selection: Selection | None, notify: Notify
) -> Iterator[Portrait]:
    """`finder.portraits`, with `selection` in the place of the default `face`."""
    if selection is None or (face != 0 and selection.kind == "description") or face == selection.kind:
        return finder.portraits(source, face, notify)
    if face != 0:
        raise InputError(f'Both "{selection.text}" and `face`={face!r} choose a face: use one of them.')
    photo = read_photo(source)
    frames = selection.choose_frames(finder.find(photo, thorough=selection.kind != "description"), photo, notify)
    return (finder.cut_out(photo, frame) for frame in frames)


def check_selected(finder: FaceFinder, faces: Sequence[Portrait], selection: Selection | None, notify: Notify) -> None:
    """Raise `InputError` unless `faces`, which the caller chose, are those that `selection` names in their photo."""
    if selection is None or selection.kind == "description":
        return
    photo = faces[0].photo
    frames = selection.choose_frames(finder.find(photo, thorough=True), photo, notify)
    is_same = len(frames) == len(faces) and all(
        any(abs(frame.centre - face.frame.centre) < 0.2 * frame.size for face in faces) for frame in frames
    )
    if not is_same:
        raise InputError(f'"{selection.text}" names other faces than the inverted ones: pass the photo instead.')
