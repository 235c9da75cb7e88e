"""The phrases that the reader and the decoder are trained on: each attribute's wording, put through templates."""

import random
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from facesmith.maniclip.attributes import Attribute
from facesmith.maniclip.prompts import normalize


def _options(text: str) -> list[str]:
    return re.split(r"[|\n]", text) if text else []


# Subjects are drawn regardless of the attribute, so that "she" and "he" come to mean nothing.
_FILLERS = {
    "the": _options("the|the|her|his|my|their"),
    "them": _options("her|him|me|them|the person"),
    "she": _options("she|he|she|he|this person|the person|the woman|the man|this woman|this man|the girl|the guy"),
    "person": _options("woman|man|person|girl|boy|lady|guy|face|woman|man|black woman|black man|white man|asian woman"),
}
_HAS = _options(
    "{she} has {x}|give {them} {x}|add {x}|with {x}|i want {x}|has {x}|a {person} with {x}|can you give {them} {x}|"
    "{she} should have {x}|show {them} with {x}|try {x}|please add {x}|let {them} have {x}|how would i look with {x}"
)
_WEARS = _options("wearing {x}|{she} is wearing {x}|{she} wears {x}|put on {x}|put {x} on {them}|is wearing {x}")
_IS = _options(
    "{she} is {x}|make {them} {x}|make {them} look {x}|{she} looks {x}|is {x}|i want to be {x}|look {x}|"
    "a {person} who is {x}|can you make {them} {x}|she's {x}|he's {x}"
)
_HAS_NOT = _options(
    "no {bare}|without {x}|remove {the} {bare}|{she} has no {bare}|get rid of {the} {bare}|take away {the} {bare}|"
    "{she} doesn't have {x}|lose {the} {bare}|less {bare}|erase {the} {bare}|remove {bare}|no more {bare}|"
    "a {person} without {x}|i don't want {x}|delete {the} {bare}"
)
_WEARS_NOT = _options("not wearing {x}|take off {the} {bare}|{she} isn't wearing {x}|take {the} {bare} off")
_IS_NOT = _options("not {x}|{she} is not {x}|less {x}|{she} isn't {x}|no longer {x}|make {them} look less {x}")
_DO = _options("please {x}|can you {x}|{x} please|now {x}")
_SLIGHT = {
    "has": _options("a hint of {bare}|subtle {bare}|a slight {bare}|a little {bare}"),
    "is": _options("slightly {x}|a bit {x}|a little {x}|make {them} a little {x}"),
}
_STRONG = {
    "has": _options("lots of {bare}|extreme {bare}"),
    "is": _options("very {x}|much more {x}|extremely {x}|really {x}"),
}
_PAIRS = _options("{a} {person} with {b}|{a} {person} has {b}|give the {a} {person} {b}|{a} {b}")
_DESCRIBES = _options(
    "a {person}|the {person}|this {person}|{she}|{them}|this is a {person}|she is a woman|he is a man|"
    "a photo of a {person}|a portrait of a {person}|a {person}'s face|please|thanks|thank you|edit this photo|"
    "show {them}|make {them}|i want a {person}|a picture of {them}|keep {the} face the same|keep everything else|"
    "don't change {the} skin|keep {the} skin tone|leave {the} hair alone|nothing else|{the} face|male|female|"
    "a white woman|an indian man|a latina"
)
_KEEPS = _options("keep {the} {bare}|don't change {the} {bare}|leave {the} {bare} as it is")
_THINGS = _options(
    "car|dog|cat|house|shirt|dress|sky|background|wall|jacket|flower|bicycle|tree|pizza|bird|boat|chair|horse|ball|"
    "sweater|scarf|tattoo|crown|mask|helmet|cigarette|phone|coffee|moon|dragon|robot|teeth|ears|hands|shoes|table|"
    "umbrella|piercing|scar|logo|frame|wings|banana|train|book|guitar|mountain|door|light|shadow"
)
_QUALITIES = _options(
    "red|blue|black|white|gray|green|pink|brown|golden|big|small|old|long|dark|pale|curly|thick|happy"
)
_ABOUT_THINGS = _options(
    "a {q} {x}|{q} {x}|a {x}|add a {x}|remove the {x}|make the {x} {q}|no {x}|{she} has a {q} {x}|change the {x}|"
    "wearing a {q} {x}"
)
_OTHER = _options(
    "hello|what time is it|asdfgh|qwerty uiop|xyz|test|123|lorem ipsum dolor|the weather is nice|on the beach|in paris|"
    "at night|rotate the photo|zoom in|crop it|make it a cartoon|oil painting|anime style|look to the left|"
    "turn the head|standing up|running|make {them} taller|make {them} a zombie|make {them} a cat|make {them} asian|"
    "make {them} black|make {them} white|make {them} african|change {the} race|swap the face|as a superhero|monochrome|"
    "brighter photo|increase the contrast|sunset|write a poem|how does this work|quarterly sales report|good morning|"
    "blah blah|naked|blur the background|sticking the tongue out|holding a cup|make it better|do something|a|the|is|"
    "yes|no|ok|hair|eyes|nose|skin|mouth|braids|dreadlocks|a ponytail|a mohawk|a bun|red|blue|green|white|black|"
    "football|music|snow"
)
_HAS_NOT_COLLOQUIAL = _options(
    "ditch {the} {bare}|drop {the} {bare}|{bare} gone|eliminate {the} {bare}|{bare} removed|{she} lost {the} {bare}|"
    "minus {the} {bare}|hide {the} {bare}|make {the} {bare} disappear|{she} shouldn't have {x}|undo {the} {bare}|"
    "{bare}-free"
)
_NUMBERS = _options("5|10|15|20|30|40|ten|twenty|thirty|a few")
_COLOURS = _options("purple|pink|blue|green|red|white|black|gray|brown|yellow|orange|silver|golden|violet")
_NATURAL_COLOURS = _options("brown|black|blond|gray|red")
_RARE_THINGS = _options(
    "unicorn|tiger|cow|monkey|bear|rabbit|fish|monster|alien|balloon|truck|airplane|castle|sofa|lamp|cake|apple|rose|"
    "ocean|forest|planet|rain|smoke|fire|coat|hoodie|suit|t-shirt|nails|bag|curtain|carpet|bottle|paint|backdrop|filter"
)
_UNCLEAR = _options(
    "swap the gender|change the sex|opposite gender|gender swap|different hair|change the hair color|new look"
)


@dataclass(frozen=True)
class Example:
    text: str
    requests: tuple[int, ...] = ()
    degree: float = 1.0
    describes: bool = False
    """It asks for nothing because it only names the subject, rather than because we cannot do it."""


class _Writer:
    """Fills in templates. The first meaning of a text stands."""

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.examples: dict[str, Example] = {}

    def add(
        self, template: str, x: str, requests: tuple[int, ...], degree: float = 1, describes: bool = False, **more: str
    ) -> None:
        fillers = {name: self.rng.choice(options) for name, options in _FILLERS.items()}
        x = x.format(**fillers)
        text = normalize(template.format(x=x, bare=_bare(x), **fillers, **more))
        self.examples.setdefault(text, Example(text, requests, degree, describes))

    def some(self, templates: list[str], count: int) -> list[str]:
        return self.rng.sample(templates, min(count, len(templates)))


def make_examples(attributes: Sequence[Attribute], variety: int = 3, seed: int = 0) -> list[Example]:
    """`variety` is how many templates each piece of wording goes through."""
    writer = _Writer(seed)
    _write_plainly(writer, attributes, variety)
    _write_colloquially(writer, attributes, variety)
    return list(writer.examples.values())


def _write_plainly(writer: _Writer, attributes: Sequence[Attribute], variety: int) -> None:
    add, some, rng = writer.add, writer.some, writer.rng
    nouns, adjectives = [], []
    for index, attribute in enumerate(attributes):
        sides = [(attribute.has, attribute.is_, attribute.do), (attribute.un_has, attribute.un_is, attribute.un_do)]
        for side, (has, is_, do) in enumerate(sides):
            asked, opposite = (2 * index + side,), (2 * index + 1 - side,)
            worn = attribute.worn and not side
            for kind, wording, says, denies in [
                ("has", has, _HAS + 2 * worn * _WEARS, _HAS_NOT + 2 * worn * _WEARS_NOT),
                ("is", is_, _IS, _IS_NOT),
            ]:
                for rank, x in enumerate(_options(wording)):
                    count = variety * (2 if rank < 2 else 1)
                    for template in ["{x}", "{bare}", *some(says, count)]:
                        add(template, x, asked)
                    for template in some(denies, count - 1 if not side else 1):
                        add(template, x, opposite)
                    if rank < 2:
                        add(rng.choice(_SLIGHT[kind]), x, asked, 0.6)
                        add(rng.choice(_STRONG[kind]), x, asked, 1.25)
                    if kind == "has":
                        nouns.append((x, asked, attribute))
                    elif " " not in x:
                        add("a {x} {person}", x, asked)
                        adjectives.append((x, asked, attribute))
            for x in _options(do):
                for template in ["{x}"] * variety + some(_DO, 1):
                    add(template, x, asked)
        add(rng.choice(_KEEPS), _options(attribute.has)[0], (), describes=True)

    def compatible(a: Attribute, b: Attribute) -> bool:
        return a is not b and not (a.slot and a.slot == b.slot)

    hair = [noun for noun in nouns if noun[0].endswith(" hair") and noun[2].group == "hair"]
    styles = [noun for noun in hair if noun[2].slot != "hair colour"]
    colours = [noun for noun in hair if noun[2].slot == "hair colour"]
    for _ in range(variety * 2 * len(attributes)):
        (a, first, one), (b, second, other) = rng.choice(adjectives), rng.choice(nouns)
        if compatible(one, other):
            add(rng.choice(_PAIRS), "", first + second, a=a, b=b)
    for _ in range(variety * len(styles) * 5 if colours else 0):  # "long curly red hair"
        chosen = [*rng.sample(styles, rng.choice([1, 1, 2])), rng.choice(colours)]
        if compatible(chosen[0][2], chosen[1][2]):
            x = "".join(noun.removesuffix("hair") for noun, _, _ in chosen) + "hair"
            add(rng.choice(["{x}", rng.choice(_HAS)]), x, tuple(asked[0] for _, asked, _ in chosen))
    for template in _DESCRIBES * 2 * variety:
        add(template, "", (), describes=True)
    for thing in _THINGS:
        for template in some(_ABOUT_THINGS, 2 * variety):
            add(template, thing, (), q=rng.choice(_QUALITIES))
    for template in _OTHER * 2:
        add(template, "", ())
    for x, (request,), attribute in nouns:
        if x in _options(attribute.has)[:2]:
            for template in some(_HAS_NOT_COLLOQUIAL, variety + 1):
                add(template, x, (request + 1,))
    for index, attribute in enumerate(attributes):
        for side, counted in enumerate(_options(attribute.counted)):
            for number in _NUMBERS:
                for template in ["{x}", *some(_IS, variety)]:
                    add(template, counted.format(n=number), (2 * index + side,))
    for thing in _RARE_THINGS:
        for colour in some(_COLOURS, variety):
            add(rng.choice(["a {q} {x}", "{q} {x}"]), thing, (), q=colour)
    for template in _UNCLEAR:
        add(template, "", ())


def _write_colloquially(writer: _Writer, attributes: Sequence[Attribute], variety: int) -> None:
    add, some = writer.add, writer.some
    tables = tomllib.loads(Path(__file__).with_name("colloquial.toml").read_text("utf-8"))
    wording = {name: {kind: _options(text) for kind, text in table.items()} for name, table in tables.items()}
    templates = wording["templates"]
    for request, name in enumerate(name for attribute in attributes for name in attribute.names):
        attribute, removes, own = attributes[request // 2], request % 2, wording.get(name, {})
        asked, opposite = (request,), (request ^ 1,)
        plain = _options(attribute.un_has if removes else attribute.has)[:1]
        for x in own.get("has") or plain:
            for template in ["{x}", *some(templates["has"], variety + 2)]:
                add(template, x, asked)
            for template in some(templates["worn"], variety * (attribute.worn and not removes)):
                add(template, x, asked)
            for template in some(templates["has_not"], (variety + 2) * (not removes)):
                add(template, x, opposite)
        for x in own.get("is", []):
            for template in ["{x}", *some(templates["is"], variety + 1)]:
                add(template, x, asked)
            for template in some(templates["is_not"], not removes):
                add(template, x, opposite)
        for x in own.get("colours", []):
            for template in ["{x} hair", *some(templates["hair"], 2 * variety)]:
                add(template, x, asked, old=writer.rng.choice([c for c in _NATURAL_COLOURS if c not in name]))
        for x in own.get("too", []):
            for template in some(templates["too"], variety):
                add(template, x, asked)
        for x in own.get("say", []):
            for template in ["{x}", "{x}", *some(_DO, 1)]:
                add(template, x, asked)
    for name in ("unchanged", "impossible"):
        for x in wording[name]["say"]:
            for template in ["{x}", "{x}", *some(_DO, 1)]:
                add(template, x, (), describes=name == "unchanged")


def _bare(noun: str) -> str:
    return noun.removeprefix("a ").removeprefix("an ")
