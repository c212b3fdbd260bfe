"""Tier selection by content, on the layouts that documentation projects and their tools produce."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from storian.errors import StorianError
from storian.formats.tiers.selection import (
    find_unread_tiers,
    get_annotations_with_speakers,
    may_be_speech,
    select_tiers,
    select_tiers_to_fill,
)
from storian.formats.transcript import Annotation, Tier, Transcript

ENGLISH_TEXT = "the man went to the river and he saw a big fish that was in the water"


def generate_speech(annotation_count, seed=0):
    """Return (start, end, text) annotations of an invented language, at about 12 letters per second."""
    rng, annotations, start = random.Random(seed), [], 1.0
    for _ in range(annotation_count):
        words = [generate_word(rng, "ptkmnr", "aiu") for _ in range(rng.randint(2, 8))]
        duration = round(len("".join(words)) / 12 * rng.uniform(0.95, 1.05), 2)
        annotations.append((start, start + duration, " ".join(words)))
        start += duration + 0.5
    return annotations


def generate_word(rng, consonants, vowels):
    return "".join(rng.choice(consonants) + rng.choice(vowels) for _ in range(rng.randint(2, 3)))


def generate_translation(annotations, to_english=True):
    """Return `annotations` with unrelated words, whose number follows the original's only loosely."""
    rng = random.Random(1)

    def generate_text(text):
        word_count = max(len(text.split()) + rng.randint(-2, 3), 3)
        if to_english:
            return " ".join((ENGLISH_TEXT.split() * 2)[rng.randrange(12) :][: word_count + 2])
        return " ".join(generate_word(rng, "bdgvzl", "eo") for _ in range(word_count))

    return map_texts(annotations, generate_text)


def map_texts(annotations, transform):
    return [(start, end, transform(text)) for start, end, text in annotations]


def replace_texts(annotations, texts):
    return [(start, end, texts[index % len(texts)]) for index, (start, end, _) in enumerate(annotations)]


def subdivide_annotations(annotations, split=str.split):
    return [
        (start + (end - start) * index / len(tokens), start + (end - start) * (index + 1) / len(tokens), token)
        for start, end, text in annotations
        for tokens in [split(text)]
        for index, token in enumerate(tokens)
    ]


def build_transcript(layout):
    """`layout` maps a tier's name to its annotations, or to its annotations and a dict of further `Tier` fields."""
    tier_specs = {name: value if isinstance(value, tuple) else (value, {}) for name, value in layout.items()}
    return Transcript(
        [
            Tier(name, [Annotation(text, start, end) for start, end, text in annotations], **fields)
            for name, (annotations, fields) in tier_specs.items()
        ]
    )


def make_child_tier(parent, annotations, **fields):
    return annotations, {"parent": parent, **fields}


def make_word_tier(parent, annotations):
    return make_child_tier(parent, annotations, has_joined_words=True)


def select_names(layout, tier_patterns=()):
    return [tier.name for tier in select_tiers({"a.eaf": build_transcript(layout)}, list(tier_patterns))["a.eaf"]]


SPEECH = generate_speech(8)
ENGLISH, UNKNOWN_TRANSLATION = generate_translation(SPEECH), generate_translation(SPEECH, to_english=False)
FIRST_SPEAKER, SECOND_SPEAKER = SPEECH[::2], SPEECH[1::2]
WORDS, PHONES = subdivide_annotations(SPEECH), subdivide_annotations(subdivide_annotations(SPEECH), list)
IDS = replace_texts(SPEECH, [f"story_{index:03d}" for index in range(8)])
NUMBERED = replace_texts(SPEECH, [f"line {index + 1}" for index in range(8)])
LABELS = replace_texts(SPEECH, ["question", "statement"])
GLOSSES = map_texts(SPEECH, lambda text: " ".join(f"{word[::-1]}-PST" for word in text.split()))
MORPHEMES = map_texts(SPEECH, lambda text: " ".join(f"{word[:2]} -{word[2:]}" for word in text.split()))
TONES = replace_texts(SPEECH, ["ma55", "ti21ka33", "ŋo33", "pʰu35lo21", "ma21", "sa13", "ni53", "ko44"])
MEANINGS = replace_texts(SPEECH, ["horse", "earth", "fish", "house", "hemp", "tree", "sun", "dog"])
EMPTY = replace_texts(SPEECH, [""])
PAUSES = [(end, end + 0.5, "<p:>") for _, end, _ in SPEECH]
NOTE = [(*SPEECH[2][:2], "ask about the second word")]

UNAMBIGUOUS_LAYOUTS = {
    "DoReCo": (
        {
            "ref@A": sorted(IDS + PAUSES),
            "tx@A": make_child_tier("ref@A", sorted(SPEECH + PAUSES)),
            "ft@A": make_child_tier("ref@A", ENGLISH),
            "wd@A": make_child_tier("ref@A", WORDS),
            "mb@A": make_word_tier("wd@A", MORPHEMES),
            "ph@A": make_child_tier("wd@A", PHONES),
        },
        ["tx@A"],
    ),
    "Multi-CAST": (
        {
            "utterance_id": IDS,
            "utterance": make_child_tier("utterance_id", SPEECH),
            "grammatical_words": make_word_tier("utterance", MORPHEMES),
            "isnref": make_word_tier("grammatical_words", LABELS),
            "utterance_translation": make_child_tier("utterance", ENGLISH),
        },
        ["utterance"],
    ),
    "FLEx words": (
        {
            "A_phrase-segnum-en": replace_texts(SPEECH, "12345678"),
            "A_word-txt-qaa": make_word_tier("A_phrase-segnum-en", SPEECH),
            "A_phrase-lit-en": make_child_tier("A_phrase-segnum-en", ENGLISH),
        },
        ["A_word-txt-qaa"],
    ),
    "aligner output": ({"words": WORDS, "segs": PHONES}, ["words"]),
    "word tier matches one text": ({"Other": UNKNOWN_TRANSLATION, "mot": WORDS, "Zelan": SPEECH}, ["Zelan"]),
    "tx contains words": (
        {"trans": SPEECH, "tx": make_word_tier("trans", MORPHEMES), "f": make_child_tier("trans", ENGLISH)},
        ["trans"],
    ),
    "words beside a note": ({"ref": IDS, "w": make_word_tier("ref", SPEECH), "q": make_child_tier("ref", NOTE)}, ["w"]),
    "glosses": ({"ref": IDS, "g": make_child_tier("ref", GLOSSES), "Zelan": make_child_tier("ref", SPEECH)}, ["Zelan"]),
    "numbered parent": ({"unit": NUMBERED, "Zelan": make_child_tier("unit", SPEECH)}, ["Zelan"]),
    "numbered parent with a speech name": (
        {"utterance": IDS, "Zelan": make_child_tier("utterance", SPEECH)},
        ["Zelan"],
    ),
    "label parent": ({"type": LABELS, "Zelan": make_child_tier("type", SPEECH)}, ["Zelan"]),
    "heading parent": ({"story": [(0, 40, "Tale of two dogs")], "Zelan": make_child_tier("story", SPEECH)}, ["Zelan"]),
    "session metadata": ({"Zelan": SPEECH, "site": [(0, 0.1, "school yard")], "ok": [(0, 0.1, "no")]}, ["Zelan"]),
    "tone numbers": ({"IPA": TONES, "English": make_child_tier("IPA", MEANINGS)}, ["IPA"]),
    "type ref": ({"tx": (SPEECH, {"type": "ref"}), "syn": make_child_tier("tx", UNKNOWN_TRANSLATION)}, ["tx"]),
    "type note": ({"Zelan": (SPEECH, {"type": "Note"}), "ft": make_child_tier("Zelan", ENGLISH)}, ["Zelan"]),
    "sentences on ref": ({"ref": SPEECH, "English": make_child_tier("ref", ENGLISH)}, ["ref"]),
    "spoken digits": ({"text": replace_texts(SPEECH, "3141"), "accent": LABELS}, ["text"]),
    "numbered sentences": (
        {"text": map_texts(NUMBERED, "the quick brown {}".format), "hands": make_child_tier("text", LABELS)},
        ["text"],
    ),
    "minimal tone set": (
        {
            "Word": replace_texts(SPEECH[:4], ["ma1", "ma2", "ma3", "ma4"]),
            "English": make_child_tier("Word", MEANINGS[:4]),
        },
        ["Word"],
    ),
    "lettered parent": ({"u": replace_texts(SPEECH, "abcdefgh"), "Zelan": make_child_tier("u", SPEECH)}, ["Zelan"]),
    "target words": ({"phrase": SPEECH, "target": WORDS[::5]}, ["phrase"]),
    "English speech": ({"Ann": ENGLISH[::2], "Bob": ENGLISH[1::2], "act": LABELS}, ["Ann", "Bob"]),
    "second speaker": ({"tx": FIRST_SPEAKER, "Varu": SECOND_SPEAKER}, ["tx", "Varu"]),
    "one-line speaker": ({"Ana": SPEECH[:1] + SPEECH[2:], "Bo": SPEECH[1:2]}, ["Ana", "Bo"]),
    "listener": ({"A": SPEECH, "B": [(start + 0.2, start + 0.6, "mhm") for start, _, _ in SECOND_SPEAKER]}, ["A", "B"]),
    "notes between turns": ({"tx": FIRST_SPEAKER, "misc": ENGLISH[1::2]}, ["tx"]),
    "translation of another speaker's turns": (
        {"tx@A": FIRST_SPEAKER, "ref@B": IDS[1::2], "tr@B": make_child_tier("ref@B", ENGLISH[1::2])},
        ["tx@A"],
    ),
}
AMBIGUOUS_LAYOUTS = {
    "peers": {"Tier-A": SPEECH, "Tier-B": UNKNOWN_TRANSLATION},
    "parent named for a language": {"Swahili": UNKNOWN_TRANSLATION, "Zelan": make_child_tier("Swahili", SPEECH)},
    "parent named for an unlisted language": {
        "Dravik": UNKNOWN_TRANSLATION,
        "Zelan": make_child_tier("Dravik", SPEECH),
    },
    "parent with distinct labels": {"act": MEANINGS, "Zelan": make_child_tier("act", SPEECH)},
    "speaker in another language": {"tx": FIRST_SPEAKER, "Tom": ENGLISH[1::2]},
    "parent with English text": {"main": ENGLISH, "Zelan": make_child_tier("main", SPEECH)},
    "words beside a translation": {
        "n": IDS,
        "Zelan": make_word_tier("n", SPEECH),
        "English": make_child_tier("n", ENGLISH),
    },
    "text is the translation": {"text": ENGLISH, "Zelan": SPEECH},
    "unfinished transcription": {"Zelan": SPEECH[:2], "Other": UNKNOWN_TRANSLATION},
    "one transcribed line": {"Zelan": SPEECH[:1], "English": ENGLISH},
    "empty transcription": {"Zelan": EMPTY, "English": make_child_tier("Zelan", ENGLISH)},
    "wrong type": {"Zelan": (SPEECH, {"type": "translation"}), "English": make_child_tier("Zelan", ENGLISH)},
}


@pytest.mark.parametrize(("layout", "expected"), UNAMBIGUOUS_LAYOUTS.values(), ids=UNAMBIGUOUS_LAYOUTS)
def test_selects_transcription_in_any_tier_order(layout, expected):
    assert select_names(layout) == expected
    assert select_names(dict(reversed(layout.items()))) == expected[::-1]


@pytest.mark.parametrize("layout", AMBIGUOUS_LAYOUTS.values(), ids=AMBIGUOUS_LAYOUTS)
def test_rejects_ambiguous_tiers_and_lists_them(layout):
    with pytest.raises(StorianError) as error:
        select_names(layout)
    assert all(f"  {name}: " in str(error.value) for name in layout if name != "n")


def test_duration_fit_separates_long_peers_and_overrules_hierarchy():
    speech = generate_speech(80)
    translation = generate_translation(speech, to_english=False)
    assert select_names({"x": translation, "y": speech}) == ["y"]
    with pytest.raises(StorianError):
        select_names({"x": translation, "y": make_child_tier("x", speech)})


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("AA", "BB"), ("AA", "BB")),
        (("MB", "ES"), ("MB", "ES")),
        (("participant", "interviewer"), ("participant", "interviewer")),
        (("Speaker 1", "Speaker 2"), ("Speaker 1", "Speaker 2")),
        (("Ana - utterances", "Bo - utterances"), ("Ana", "Bo")),
        (("A_phrase-txt-qaa", "B_phrase-txt-qaa"), ("A", "B")),
        (("Ana@tx", "Bo@tx"), ("Ana", "Bo")),
    ],
)
@pytest.mark.parametrize("is_requested", [False, True])
def test_speaker_tiers_are_all_read_and_name_their_speakers(names, expected, is_requested):
    transcript = build_transcript(dict(zip(names, (FIRST_SPEAKER, SECOND_SPEAKER), strict=True)))
    selected = select_tiers({"a": transcript}, list(names) if is_requested else [])["a"]
    speakers = [
        annotation.speaker for tier in selected for annotation in get_annotations_with_speakers(tier, transcript)
    ]
    assert speakers == [expected[0]] * 4 + [expected[1]] * 4


def test_speaker_tier_is_named_when_requested_alone_or_in_a_monologue():
    transcripts = {
        "a": build_transcript({"Ana": FIRST_SPEAKER, "Bo": SECOND_SPEAKER}),
        "b": build_transcript({"Ana": SPEECH}),
    }
    assert [tier.speaker for tiers in select_tiers(transcripts, ["Ana"]).values() for tier in tiers] == ["Ana", "Ana"]
    assert select_tiers({"b": transcripts["b"]}, [])["b"][0].speaker == ""


@pytest.mark.parametrize("name", ["English", "tier1"])
def test_file_with_only_a_translation_selects_nothing(name):
    layouts = {"a": {"default": SPEECH}, "b": {"default": generate_speech(8, seed=2)}, "c": {name: ENGLISH}}
    selected = select_tiers({file_name: build_transcript(layout) for file_name, layout in layouts.items()}, [])
    assert {file_name: len(tiers) for file_name, tiers in selected.items()} == {"a": 1, "b": 1, "c": 0}


def test_long_file_disambiguates_a_short_file_with_the_same_tiers():
    speech = generate_speech(80, seed=5)
    long_file = build_transcript({"x": generate_translation(speech, to_english=False), "y": speech})
    selected = select_tiers({"a": build_transcript({"x": UNKNOWN_TRANSLATION, "y": SPEECH}), "b": long_file}, [])
    assert [tier.name for tier in selected["a"]] == ["y"]
    with pytest.raises(StorianError, match="a: more than one"):
        select_tiers({"a": build_transcript({"y": UNKNOWN_TRANSLATION, "x": SPEECH}), "b": long_file}, [])


def test_silent_speaker_tier_is_not_a_missing_transcription():
    layouts = {"a": {"Ana": FIRST_SPEAKER, "Bo": UNKNOWN_TRANSLATION[1::2]}, "b": {"Ana": SPEECH, "Bo": []}}
    selected = select_tiers({file_name: build_transcript(layout) for file_name, layout in layouts.items()}, [])
    assert [(tier.name, tier.speaker) for tier in selected["b"]] == [("Ana", "Ana")]


def test_tier_named_for_the_corpus_language_is_read():
    layouts = {"a": {"default": generate_speech(30)}, "b": {"default": [], "Zelan": generate_speech(30, seed=2)}}
    layouts["c"] = {"Samoan": generate_speech(30, seed=3)}
    selected = select_tiers({file_name: build_transcript(layout) for file_name, layout in layouts.items()}, [])
    assert [tier.name for tiers in selected.values() for tier in tiers] == ["default", "Zelan", "Samoan"]


def test_unread_tiers_are_those_with_other_speech_like_content():
    transcript = build_transcript(
        {
            "ref": IDS[::2],
            "tx": FIRST_SPEAKER,
            "wd": subdivide_annotations(FIRST_SPEAKER),
            "act": LABELS[::2],
            "ft": ENGLISH,
            "English": ENGLISH[::2],
            "Varu": SECOND_SPEAKER[:2],
            "Mas": SECOND_SPEAKER[2:],
            "site": [(0, 0.1, "school yard")],
        }
    )
    unread_tiers = find_unread_tiers(transcript, select_tiers({"a": transcript}, ["tx"])["a"])
    assert {name: "outside" in detail for name, detail in unread_tiers.items()} == {
        "English": False,
        "Varu": True,
        "Mas": True,
    }


def test_empty_speaker_tiers_are_filled_but_not_their_translations():
    transcript = build_transcript({"A": EMPTY[::2], "B": EMPTY[1::2], "English": make_child_tier("A", EMPTY[::2])})
    assert not any(map(may_be_speech, transcript.tiers))
    assert [tier.name for tier in select_tiers_to_fill("a.eaf", transcript, [])] == ["A", "B"]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    seed=st.integers(0, 1000),
    annotation_count=st.integers(3, 40),
    transcribed_share=st.floats(0, 1),
    names=st.permutations(["x", "main", "Zelan", "default", "trans", "A"]),
    structure=st.sampled_from(["peers", "siblings", "translation is parent", "translation is child"]),
)
def test_english_translation_is_never_selected(seed, annotation_count, transcribed_share, names, structure):
    speech = generate_speech(annotation_count, seed)
    transcribed = speech[: max(round(annotation_count * transcribed_share), 2)]
    speech_parent = {"siblings": "ref", "translation is parent": names[1]}.get(structure, "")
    translation_parent = {"siblings": "ref", "translation is child": names[0]}.get(structure, "")
    layout = {
        names[0]: make_child_tier(speech_parent, transcribed),
        names[1]: make_child_tier(translation_parent, generate_translation(speech)),
    }
    try:
        assert select_names(layout) == [names[0]]
    except StorianError:
        assert structure != "translation is child"
