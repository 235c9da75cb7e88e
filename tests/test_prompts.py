import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facesmith import InputError
from facesmith.evaluation.suites import SENTENCES
from facesmith.maniclip.attributes import load_attributes
from facesmith.maniclip.prompts import MAX_CHARACTERS, MAX_PHRASES, normalize, split, weighted_phrases
from facesmith.maniclip.wording import make_examples
from facesmith.photo.scope import Scope


@pytest.mark.parametrize(
    ("sentence", "phrases"),
    [
        ("Blond hair AND a big smile!", ["blond hair", "a big smile"]),
        ("She isn’t wearing glasses.", ["she isn't wearing glasses"]),
        (
            "a woman wearing lipstick, with salt and pepper hair",
            ["a woman", "wearing lipstick", "salt and pepper hair"],
        ),
        ("remove the hat, the glasses and smile", ["remove the hat", "remove the glasses", "smile"]),
        ("remove the hat and add a beard", ["remove the hat", "add a beard"]),
        ("remove the glasses and bald", ["remove the glasses", "bald"]),
        ("no beard or mustache", ["no beard", "no mustache"]),
        ("no beard and glasses", ["no beard", "glasses"]),
        ("smiling without glasses", ["smiling", "without glasses"]),
        ("long wavy auburn hair", ["long hair", "wavy auburn hair"]),
        ("Hair colour: #8B4513", ["hair colour #8b4513"]),
    ],
)
def test_split(sentence, phrases):
    assert split(sentence) == phrases


@settings(derandomize=True, max_examples=300)
@given(st.text(max_size=600))
def test_any_text_gives_phrases_or_a_clear_error(text):
    try:
        phrases = weighted_phrases(text)
    except InputError as error:
        assert "empty" in str(error) or "limit" in str(error)
    else:
        assert 0 < len(phrases) <= MAX_PHRASES
        assert all(phrase and phrase == phrase.strip() and weight == 1 for phrase, weight in phrases)


@settings(derandomize=True)
@given(
    st.lists(st.sampled_from(["red hair", "a smile", "she is old", "no beard"]), min_size=1, max_size=8),
    st.sampled_from([", ", " and ", ". ", ";", " + ", ", and ", "\n"]),
    st.sampled_from([str.upper, str.title, str.lower]),
)
def test_case_and_joints_do_not_matter(phrases, joint, case):
    assert split(case(joint.join(phrases))) == phrases


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        ("", "empty"),
        (" ,. ", "empty"),
        ({}, "empty"),
        (None, "must be"),
        ({"smiling": float("nan")}, "weight"),
        ("x" * (MAX_CHARACTERS + 1), "limit"),
        ("a," * 20, "limit"),
    ],
)
def test_bad_prompts(prompt, cause):
    with pytest.raises(InputError, match=cause):
        weighted_phrases(prompt)


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("blond hair and a big smile", ["blond hair", "smiling"]),
        ("He has gray hair.", ["gray hair"]),
        ("she has a beard", ["beard"]),
        ("remove the glasses, not smiling", ["no eyeglasses", "not smiling"]),
        ("make the hair darker", ["darker hair"]),
        ("make her a man", ["masculine"]),
        ("a smiling black woman with curly red hair", ["smiling", "curly hair", "red hair"]),
        ("happy and smiling", ["smiling"]),
        ("I wish I wasn't wearing a hat", ["no hat"]),
        ("that mustache needs to go", ["no mustache"]),
        ("what would I look like with a fringe?", ["bangs"]),
    ],
)
def test_the_shipped_reader(editor, text, changes):
    assert sorted(change for phrase in editor.read(text) for change in phrase.changes) == sorted(changes)


@pytest.mark.parametrize("text", ["a red car", "a man", "a yellow submarine"])
def test_text_that_asks_for_nothing_is_refused(editor, text):
    with pytest.raises(InputError, match="no change that Facesmith can make"):
        editor.read(text)


def test_rewordings_were_never_trained_on():
    trained = {example.text for example in make_examples(load_attributes())}
    assert "blond hair" in trained
    assert not trained & {normalize(text) for texts in SENTENCES.values() for text in texts}


def test_the_shipped_reader_knows_the_attribute_file(editor):
    attributes = load_attributes()
    assert editor.attributes == [attribute.name for attribute in attributes]
    assert list(editor.reader.config.attributes) == [attribute.entry() for attribute in attributes]
    assert all(set(attribute.frees) <= set(editor.attributes) for attribute in attributes)
    assert [a.name for a in attributes if Scope.SKIN_TONE in Scope.named(a.scope)] == ["pale skin"]
