"""The sentences that are measured, each with what the judge should see afterwards."""

import tomllib
from pathlib import Path

SENTENCES: dict[str, list[str]] = tomllib.loads(Path(__file__).with_name("sentences.toml").read_text("utf-8"))
_SIX = {
    "blond hair": "blond",
    "smiling": "Smiling",
    "eyeglasses": "Eyeglasses",
    "bangs": "Bangs",
    "gray hair": "gray",
    "lipstick": "lipstick",
}
_THREE = {change: _SIX[change] for change in ("blond hair", "smiling", "eyeglasses")}
# One sentence with each phrase in turn at weight 0.
WEIGHTED = {f"{phrase} at 0": {other: float(other != phrase) for other in _THREE} for phrase in _THREE}
WEIGHTED["all at 1"] = dict.fromkeys(_THREE, 1.0)

SUITES: dict[str, dict[str, dict[str, bool]]] = {
    "basic": {
        "blond hair": {"blond": True},
        "smiling": {"Smiling": True},
        "eyeglasses": {"Eyeglasses": True},
        "bangs": {"Bangs": True},
        "gray hair": {"gray": True},
        "wearing lipstick": {"lipstick": True},
    },
    "reworded": {text: {seen: True} for change, seen in _SIX.items() for text in SENTENCES[change][:2]},
    "negated": {
        "not smiling": {"Smiling": False},
        "no beard": {"No_Beard": True},
        "remove the glasses": {"Eyeglasses": False},
    },
    "combined": {
        "blond hair, smiling and eyeglasses": {"blond": True, "Smiling": True, "Eyeglasses": True},
        "gray hair, eyeglasses and lipstick": {"gray": True, "Eyeglasses": True, "lipstick": True},
        "bangs, a smile and lipstick": {"Bangs": True, "Smiling": True, "lipstick": True},
    },
    "weights": {
        name: {_THREE[phrase]: True for phrase, weight in weights.items() if weight}
        for name, weights in WEIGHTED.items()
    },
    "sex": {
        "make her a man": {"Male": True},
        "make him a woman": {"Male": False},
        "she is smiling": {"Smiling": True},
        "he is smiling": {"Smiling": True},
    },
}

SUITES["language"] = {text: SUITES[name][text] for name in SUITES if name != "basic" for text in SUITES[name]}

# Attributes that discovered clusters are matched to.
CLUSTER_SUITES: dict[str, dict[str, dict[str, bool]]] = {
    "clusters": {name: wanted for name, wanted in SUITES["basic"].items() if name != "bangs"},
    "xploregan": {
        "Blond": {"Blond_Hair": True},
        "Brown": {"Brown_Hair": True},
        "Aged": {"Young": False},
        "Male": {"Male": True},
        "Female": {"Male": False},
    },
}
