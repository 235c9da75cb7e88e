"""Reading a request: the reader's attributes, with explicit colors and a reference photo resolved to targets."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torch import Tensor

from facesmith.errors import InputError
from facesmith.inversion.face import Face
from facesmith.maniclip.prohibitions import is_constraint
from facesmith.maniclip.prompts import is_negated
from facesmith.maniclip.reader import Phrase, Reader
from facesmith.photo.scope import Scope
from facesmith.pipelines.reference import REFERENCE_HINT, match_reference
from facesmith.pipelines.shades import ShadeMatch, match_shade

_RELATIVE_CHANGES = {"lighter hair", "darker hair"}
_EMPTY_TEXT = "a person"  # read instead of a refused phrase


def _apply_match(phrase: Phrase, match: ShadeMatch, reader: Reader) -> Phrase:
    """`phrase` with the color of `match`, or else with that of an attribute such as "blond hair" that it requests."""
    if match.refusal:
        phrase = replace(phrase, understood=False, refusal=match.refusal)
        if not match.reader_text:
            return replace(phrase, changes=(), scope=Scope(0))
    colors, labels, changes = [], list(phrase.changes), phrase.changes
    explicit = match.target
    for attribute in reader.config.attributes:
        (added, removed), scope = attribute["names"], Scope.named(attribute["scope"])
        if explicit and explicit.scope == scope and (added in changes or removed in changes):
            if removed in changes and removed not in _RELATIVE_CHANGES:
                explicit = None
            else:
                labels.remove(added if added in changes else removed)
        elif added in changes and (target := match_shade(added).target) and target.scope == scope:
            colors += [target] if target.name == added else []
    if explicit and (len(labels) < len(changes) or not is_negated(phrase.text)):
        changes = changes if len(labels) < len(changes) else (*changes, explicit.name)
        phrase = replace(phrase, changes=changes, understood=True, scope=phrase.scope | explicit.scope)
        phrase, colors = replace(phrase, label=", ".join([*labels, explicit.name])), [*colors, explicit]
    degree = min(1.0, phrase.degree)
    return replace(phrase, colors=tuple(c if c.is_exact else replace(c, weight=degree) for c in colors))


def read_phrases(
    reader: Reader,
    embed_texts: Callable[[list[str]], Tensor],
    phrases: Sequence[tuple[str, float]],
    reference: Face | None = None,
) -> list[Phrase]:
    """Read `phrases` with their weights. `reference` is the face that "hair colour" is copied from."""
    references = [match_reference(text, reference) for text, _ in phrases]
    if reference is not None and not any(references):
        raise InputError(f"The text names nothing to copy: {REFERENCE_HINT}.")
    matches = [
        match or (ShadeMatch(text) if is_constraint(text) else match_shade(text))
        for match, (text, _) in zip(references, phrases, strict=True)
    ]
    texts = [match.reader_text or _EMPTY_TEXT for match in matches]
    read = reader.read([(text, weight) for text, (_, weight) in zip(texts, phrases, strict=True)], embed_texts(texts))
    read = [
        _apply_match(replace(phrase, text=text), match, reader)
        for phrase, (text, _), match in zip(read, phrases, matches, strict=True)
    ]
    if not any(color.scope == Scope.HAIR_COLOUR for phrase in read if phrase.weight for color in phrase.colors):
        return read
    overridden = ShadeMatch("", refusal='another phrase sets the hair colour: add "light" or "dark" to that one')
    return [
        _apply_match(phrase, overridden, reader)
        if phrase.changes and not phrase.colors and set(phrase.changes) <= _RELATIVE_CHANGES
        else phrase
        for phrase in read
    ]
