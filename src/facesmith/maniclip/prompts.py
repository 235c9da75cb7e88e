"""Cutting a request into phrases. Only grammar is known here; what a phrase means is the text model's business."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from facesmith.checks import check_weight
from facesmith.errors import InputError
from facesmith.maniclip.prohibitions import (
    COMPARATIVE,
    EDIT_VERB,
    PART_NAME,
    PRESERVATION,
    is_constraint,
    separate_constraint,
)

Prompt = str | Mapping[str, float]
MAX_CHARACTERS = 500
MAX_PHRASES = 16

_JOINT = re.compile(
    r"([,;.!?:+&/|\n()–—]| - |(?<!salt )\band\b|"
    r"\b(?:or|nor|but|yet|(?:al)?though|however|except(?: for)?|plus|also|then|while|whilst|with|as well as)\b|"
    r"(?=\b(?:without|wearing)\b))"
)
_REMOVAL = re.compile(r"\b(remove|take off|take away|get rid of|shave off|erase|delete|lose|without)\b")
_DENIAL = re.compile(r"\b(?:no|not|neither|never)\b|n't\b")
_AUXILIARY = re.compile(r"(?:\b(?:is|are|am|be|was|were|not|isnt|wasnt|no longer|stop|without)|n't|'s|'m)$")
# "the beard" or a lone thing that is worn, but no clause ("the man is old") and no other lone word ("bald").
_DEFINITE_NOUN = re.compile(r"(?:the|his|her|my|their|any)(?: (?!(?:is|are|has|should|needs|must)\b)\S+)+")
_SAME_LIST = re.compile(
    rf"{_DEFINITE_NOUN.pattern}|\S+s|beard|mo?ustache|goatee|stubble|fringe|hat|cap|lipstick|make-?up|necklace|tie"
)
_AND, _OR, _EXCEPT = {"and", "&", "/", "as well as", "plus"}, {"or", "nor"}, {"except", "except for"}
_LIST_JOINTS = {",", "also"} | _AND | _OR
_NEW_REQUEST = re.compile(rf"(?:an?|some|no|not|without|she|he|i|open|close|show|try|wearing|{COMPARATIVE})\b")
_PLURAL_PREDICATE = re.compile(r"\b(?:stay|remain|are|should|must|unchanged|untouched|intact)\b")
_COLOR_SEPARATOR = re.compile(r"(?:(?<=color)|(?<=colour)) ?:|[:(] ?(?=#)")  # "hair colour: #8b4513" is one phrase
_HAIR_ADJECTIVE = r"(?:(?:very|slightly|much) )?(?:long|longer|short|shorter|wavy|curly|straight|voluminous)"
_STACKED_ADJECTIVES = re.compile(rf"\b(?:{_HAIR_ADJECTIVE} ){{2,}}(?=(?:\S+ ){{0,3}}hair$)")


def is_negated(phrase: str) -> bool:
    return bool(_REMOVAL.search(phrase) or _DENIAL.search(phrase))


def _separate_adjectives(phrase: str) -> list[str]:
    """Give each of several hairstyle adjectives a phrase, as the reader misses some in "long wavy auburn hair"."""
    if is_negated(phrase) or is_constraint(phrase) or not (match := _STACKED_ADJECTIVES.search(phrase)):
        return [phrase]
    *others, last = re.findall(rf"{_HAIR_ADJECTIVE}\b", match[0])
    return [*(f"{adjective} hair" for adjective in others), f"{phrase[: match.start()]}{last} {phrase[match.end() :]}"]


def normalize(text: str) -> str:
    """Lower case, with nothing but words, hex codes, inner hyphens and apostrophes, and single spaces."""
    return " ".join(re.findall(r"#?[^\W_]+(?:['-][^\W_]+)*", _fold(text)))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")


@dataclass(frozen=True)
class _Clause:
    text: str
    joints: frozenset[str]
    """The punctuation and conjunctions between the previous clause and this one."""


def _split_clauses(sentence: str) -> list[_Clause]:
    pieces = _JOINT.split(_COLOR_SEPARATOR.sub(" ", _fold(sentence)))
    clauses: list[_Clause] = []
    joints: frozenset[str] = frozenset()
    for joint, piece in zip(["", *pieces[1::2]], pieces[::2], strict=True):
        joints |= {joint}
        if not (text := normalize(piece)):
            continue
        if clauses and joints == {""} and _AUXILIARY.search(clauses[-1].text):  # "she is not | wearing glasses"
            previous = clauses.pop()
            text, joints = f"{previous.text} {text}", previous.joints
        for part in separate_constraint(text):
            clauses.append(_Clause(part, joints))
            joints = frozenset()
    return clauses


def _get_list_conjunctions(clauses: Sequence[_Clause]) -> frozenset[str]:
    """The joints that close the comma-separated list which `clauses` continue: the "or" of "a, b or c"."""
    for clause in clauses:
        if not clause.joints <= _LIST_JOINTS or is_constraint(clause.text):
            break
        if clause.joints != {","}:
            return clause.joints
    return frozenset()


def _continue_constraint(constraint: str, clauses: Sequence[_Clause]) -> str:
    """The text of `clauses[0]`, prefixed with a verb if it is within the reach of the preceding `constraint`."""
    text, joints = clauses[0].text, clauses[0].joints
    is_prohibition = bool(_DENIAL.search(constraint)) or not PRESERVATION.search(constraint)
    if not is_prohibition and (joints & _EXCEPT or text.startswith("not ")):  # "keep the hat but not the glasses"
        noun = text.removeprefix("not ")
        return f"remove {noun}" if _DEFINITE_NOUN.fullmatch(noun) else text
    is_modifier = joints == {"with"} and (is_prohibition or PART_NAME.search(constraint))
    if is_modifier or (joints == {""} and is_prohibition):  # "don't show him | without glasses"
        return f"avoid {text}"
    if not joints <= _LIST_JOINTS:
        return text
    conjunctions = _get_list_conjunctions(clauses)
    is_noun = not EDIT_VERB.search(text) and not _NEW_REQUEST.match(text)
    if is_noun and (_DEFINITE_NOUN.fullmatch(text) or (conjunctions and PART_NAME.fullmatch(text))):
        return f"keep {text}"
    if is_noun and joints <= _AND and not is_prohibition and PART_NAME.search(text):  # "keep her hat and | red hair"
        return f"keep {text}"
    is_parallel = re.fullmatch(COMPARATIVE, text) or (EDIT_VERB.match(text) and text.split()[0].endswith("ing"))
    if conjunctions & _OR or (joints <= _AND and is_prohibition and is_parallel):
        return f"avoid {text}"
    return text


def _is_preserved_subject(clauses: Sequence[_Clause]) -> bool:
    """Whether `clauses[0]` starts a list of subjects such as "the hat and the beard should stay"."""
    for clause, following in pairwise(clauses):
        is_noun = _DEFINITE_NOUN.fullmatch(clause.text) or PART_NAME.fullmatch(clause.text)
        if not is_noun or not following.joints <= _LIST_JOINTS:
            break
        if is_constraint(following.text):
            has_subject = PART_NAME.match(re.sub(r"^(?:the|his|her|my|their) ", "", following.text))
            return bool(following.joints & _AND and has_subject and _PLURAL_PREDICATE.search(following.text))
    return False


def split(sentence: str) -> list[str]:
    """Split `sentence` into self-contained phrases.

    A removal, denial or constraint is repeated on each item of its list: "remove the hat and the beard".
    """
    clauses = _split_clauses(sentence)
    phrases: list[str] = []
    for index, clause in enumerate(clauses):
        phrase, joints, previous = clause.text, clause.joints, phrases[-1] if phrases else ""
        removal = _REMOVAL.search(previous)
        if is_constraint(previous):
            if not is_constraint(phrase) or phrase.startswith("not "):
                phrase = _continue_constraint(previous, clauses[index:])
        elif is_constraint(phrase):
            pass
        elif joints & _EXCEPT and (_DEFINITE_NOUN.fullmatch(phrase) or PART_NAME.fullmatch(phrase)):
            phrase = f"keep {phrase}"
        elif removal and phrase.startswith("not ") and PART_NAME.fullmatch(phrase[4:]):  # "remove hat but not glasses"
            phrase = f"keep {phrase[4:]}"
        elif removal and joints <= {",", "and", "or", "&"} and _SAME_LIST.fullmatch(phrase):
            phrase = f"{removal[1]} {phrase}"
        elif joints & _OR and _DENIAL.search(previous) and not _DENIAL.search(phrase):
            phrase = f"no {phrase}"
        elif _is_preserved_subject(clauses[index:]):
            phrase = f"keep {phrase}"
        phrases += _separate_adjectives(phrase)
    return phrases


def weighted_phrases(prompt: Prompt) -> list[tuple[str, float]]:
    """The phrases of a sentence, each of weight 1, or of a mapping from texts to weights."""
    weights = {prompt: 1.0} if isinstance(prompt, str) else prompt
    if not isinstance(weights, Mapping) or not all(isinstance(text, str) for text in weights):
        raise InputError("The text must be a sentence or a mapping from phrases to weights.")
    if (length := sum(map(len, weights))) > MAX_CHARACTERS:
        raise InputError(f"The text has {length} characters, and the limit is {MAX_CHARACTERS}.")
    phrases = [
        (phrase, check_weight(f"weight of {text!r}", weights[text])) for text in weights for phrase in split(text)
    ]
    if not phrases:
        raise InputError('The text is empty: say what to change, such as "blond hair and a big smile".')
    if len(phrases) > MAX_PHRASES:
        raise InputError(f"The text has {len(phrases)} phrases, and the limit is {MAX_PHRASES}.")
    return phrases
