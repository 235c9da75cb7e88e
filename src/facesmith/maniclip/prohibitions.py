"""Constraints: phrases that forbid a change or preserve a part, and therefore request no edit.

Text embeddings barely encode negation, so constraints are recognized by grammar. A negated action ("don't remove the
glasses") is a constraint. A negated state ("no glasses", "not smiling") requests a removal and is left to the reader.
All patterns expect normalized text.
"""

import re

from facesmith.photo.scope import Scope

_EDIT_VERB = (
    r"(?:(?:chang|remov|eras|delet|replac|shav|los|giv|tak|mov|reduc|increas|reshap|dy)(?:e|es|ed|ing)|"
    r"(?:alter|touch|retouch|affect|adjust|edit|add|turn|mess|darken|lighten|whiten|brighten|bleach)(?:e?s|ed|ing)?|"
    r"modif(?:y|ies|ied|ying|ications?)|mak(?:e|es|ing)(?![- ]up)|made(?![- ]up)|(?:cut|put)(?:ting)?|dyeing|"
    r"alterations?|adjustments?|removal|taken|given|lost|gone|go|goes|disappears?|becomes?|becoming|get|gets|getting|"
    r"aging|ageing|tanning|slimming|smoothing|different)"
)
COMPARATIVE = (
    r"(?:older|younger|darker|lighter|paler|fairer|whiter|fatter|thinner|slimmer|chubbier|bigger|smaller|larger|"
    r"shorter|(?<!no )longer|wider|narrower|thicker|fuller|(?<!no )(?<!any )(?:more|less) \w+)"
)
# After "don't" or "never", these describe the person or the user's wish, not an action on the photo.
_STATE_VERB = r"(?:want|like|need|have|had|has|wears?|wore|smiles?|grin|laugh|frown|squint|look|be|mind|think)\b"
_STATE_IDIOM = r"shaved (?:head|face|for|in)\b|taken aback"
_PRESERVE_VERB = (
    r"(?:keep(?:s|ing)?|kept|(?:preserv|spar)(?:e|es|ed|ing)|(?:retain|maintain|protect|avoid|prevent)(?:s|ed|ing)?|"
    r"leav(?:e|ing)(?!.* (?:out|off)$| (?:out|off)\b)|refrain)"
)
_PROHIBITION = rf"(?:don'?t|do not|never|no need to|not to) (?!{_STATE_VERB})\w+"
_REJECTED_ACTION = r"(?:instead of|rather than) \w+ing"
_NEGATION = r"(?:\b(?:no|not|never|neither|nothing|without|cannot|dont|doesnt|shouldnt|mustnt)|n't)\b"

PRESERVATION = re.compile(
    rf"\b(?:{_PRESERVE_VERB}|stay(?:s|ing)?|remain(?:s|ing)?(?= the| as|$)|un(?:changed|touched|altered|modified)|"
    r"intact|alone|as (?:it |they )?(?:is|are|was|were)$|the way (?:it|they) \w+$|same(?: as \w+)?$)\b|"
    r"\b(?:is|are|looks?) (?:fine|ok|okay|good|great|perfect)$|\b(?:hold on ?to|still want)\b|"
    r"^i (?:like|love) (?:the|his|her|my|their) |"
    r"^(?:the )?same (?!(?:\w+ )?(?:person|man|woman|guy|girl|boy|lady|face|photo|picture|image)\b)"
)
_NEGATED_ACTION = re.compile(
    rf"(?:^|\b(?:please|just|so|you|do|sure|careful|try) ){_PROHIBITION}|"
    rf"{_NEGATION}(?! (?:like|longer|more)\b).*\b(?!{_STATE_IDIOM})(?:{_EDIT_VERB}|{COMPARATIVE})\b|"
    r"\bwithout (?!(?:wearing|smiling|grinning|laughing|frowning|squinting|having|earring|\w+thing)\b)\w+ing\b|"
    r"^not (?:the|his|her|my|their) |\bhands off\b|\b(?:no|without a) tan$|"
    rf"\b{_REJECTED_ACTION}\b|\bstop {_EDIT_VERB}\b"
)
_SUGGESTION = re.compile(r"\b(?:why not|don'?t forget(?: to)?|(?:why don|can|couldn|won|wouldn)'?t (?:you|we|it)) ")
_NEGATED_PRESERVATION = re.compile(r"^(?:please )?(?:don'?t|do not|no need to) (?:keep|preserve|retain) ")
_CONSTRAINT_START = re.compile(rf" (?=(?:{_PRESERVE_VERB}|{_PROHIBITION}|{_REJECTED_ACTION}) \w)")
# Text before a constraint's verb that is its subject or introduction, not a request.
_INTRODUCTION = re.compile(
    r"^(?:the|his|her|my|their) |(?:n't|'ll|'d|\b(?:to|i|you|we|she|he|they|it|please|just|only|do|dont|not|never|be|"
    r"is|are|can|could|should|must|will|would|let's|sure|careful|try|always|still|rather|her|him|me|them|why))$"
)
EDIT_VERB = re.compile(rf"\b{_EDIT_VERB}\b")

_HAIRSTYLE = Scope.HAIR_SHAPE | Scope.HAIR_TEXTURE | Scope.FRINGE
# The first pattern that matches a span of text consumes it, so specific terms precede general ones.
_PART_SCOPES = {
    r"skin ?(?:tone|colou?r)|complexion|tan|(?:dark|light|whit)en\w* (?:\w+ )?skin": Scope.SKIN_TONE,
    r"hair ?colou?r|colou?r of (?:\w+ )?hair": Scope.HAIR_COLOUR,
    r"eye ?colou?r|colou?r of (?:\w+ )?eyes": Scope.IRIS,
    r"hair ?(?:style|cut|do|length)|curls": _HAIRSTYLE,
    r"bangs|fringe|hairline": Scope.FRINGE,
    r"beard|goatee|stubble|sideburns|facial hair": Scope.BEARD | Scope.SHAVE | Scope.REDRAW,
    r"mo?ustache": Scope.MUSTACHE,
    r"hair": _HAIRSTYLE | Scope.HAIR_COLOUR,
    r"(?:eye|sun)?glasses|spectacles|specs": Scope.GLASSES | Scope.BARE_EYES | Scope.REDRAW,
    r"(?:eye)?brows": Scope.BROWS | Scope.REDRAW,
    r"eyes": Scope.EYES | Scope.IRIS | Scope.REDRAW,
    r"nose": Scope.NOSE | Scope.REDRAW,
    r"lipstick|lip colou?r": Scope.LIP_COLOUR,
    r"make-?up": Scope.LIP_COLOUR | Scope.BLUSH,
    r"lips|mouth|teeth|(?<=the |his |her )smile|expression": Scope.MOUTH | Scope.LIP_COLOUR | Scope.REDRAW,
    r"cheeks": Scope.CHEEKS | Scope.BLUSH,
    r"face shape|jaw(?:line)?|chin": Scope.OUTLINE,
    r"skin|freckles|wrinkles": Scope.SKIN | Scope.SKIN_TONE | Scope.REDRAW,
    r"hat|cap": Scope.HAT | Scope.BARE_HEAD,
    r"earrings|jewell?e?ry": Scope.JEWELLERY,
    r"necklace|(?:neck)?tie|clothes|shirt": Scope.CLOTHES,
}
PART_NAME = re.compile(rf"\b(?:{'|'.join(f'({pattern})' for pattern in _PART_SCOPES)})\b")


def is_constraint(phrase: str) -> bool:
    """Whether `phrase` forbids a change or preserves a part."""
    return bool(PRESERVATION.search(phrase) or _NEGATED_ACTION.search(phrase))


def separate_constraint(phrase: str) -> list[str]:
    """Split an unpunctuated constraint from the request before it: "blond hair | keeping the bangs".

    A negated preservation is a removal: "don't keep the hat" becomes "remove the hat". The rhetorical negation of a
    suggestion, such as "why not", is dropped.
    """
    phrase = _SUGGESTION.sub("", phrase)
    start = _CONSTRAINT_START.search(phrase)
    parts = [phrase]
    if start and not _INTRODUCTION.search(phrase[: start.start()]):
        parts = [phrase[: start.start()], phrase[start.end() :]]
    return [_NEGATED_PRESERVATION.sub("remove ", part) for part in parts]


def get_protected_scope(constraint: str) -> Scope:
    """The scopes of all parts that `constraint` names."""
    scopes = list(_PART_SCOPES.values())
    return Scope.union(scopes[match.lastindex - 1] for match in PART_NAME.finditer(constraint) if match.lastindex)
