"""Speaker tags and labels in an annotation's text."""

import pytest

from storian.config.sections import TextNormalizationConfig
from storian.corpus.speaker_labels import attribute_speakers
from storian.formats.transcript import Annotation
from storian.text.markup import remove_markup
from storian.text.normalization import normalize_text


def get_label(text):
    return normalize_text(remove_markup(text), TextNormalizationConfig())


def get_speakers_and_labels(texts, speaker="", letters="", is_one_recording=True):
    annotations = [Annotation(text, speaker=speaker) for text in texts]
    attributed = attribute_speakers(annotations, "", letters, is_one_recording)
    return [(result.speaker, get_label(result.text)) for result in attributed]


@pytest.mark.parametrize("template", ["({}) ", "{}: ", "{} : ", "*{}:\t", "[{}]: ", "- {}: ", ">> {}: "])
@pytest.mark.parametrize("names", [("AA", "BB"), ("A", "B"), ("S1", "S2"), ("Ann Lee", "Bo"), ("É.L.", "ДМ")])
def test_labels_name_the_speaker(template, names):
    expected = list(zip([*names, *names], ["zela varu", "moti", "kodi nus", "tivo rem"], strict=True))
    assert get_speakers_and_labels([template.format(name) + text for name, text in expected]) == expected


def test_label_applies_until_the_next_label():
    texts = ["AA:zela", "varu", "moti", "kodi", "[laughs] BB: nus", "tivo", "rem"]
    assert [speaker for speaker, _ in get_speakers_and_labels(texts)] == ["AA"] * 4 + ["BB"] * 3


def test_only_initials_name_a_speaker_in_square_brackets():
    assert get_speakers_and_labels(["[AA] zela", "[BB] varu"]) == [("AA", "zela"), ("BB", "varu")]
    assert get_speakers_and_labels(["[Bislama] zela", "[Bislama] varu"]) == [("", "zela"), ("", "varu")]
    assert get_speakers_and_labels(["[FR] zela", "[FR] varu"], speaker="AA") == [("AA", "zela"), ("AA", "varu")]


def test_words_before_a_colon_are_kept_among_labeled_annotations():
    texts = ["AA: zela", "Dijo: ven", "BB: moti", "Varu. AA: kodi"]
    assert get_speakers_and_labels(texts) == [("AA", "zela"), ("AA", "dijo ven"), ("BB", "moti"), ("AA", "varu kodi")]


def test_two_initials_need_no_other_label():
    assert get_speakers_and_labels(["zela", "varu", "NT: moti"]) == [("", "zela"), ("", "varu"), ("NT", "moti")]


def test_label_does_not_carry_over_to_another_clip():
    annotations = [Annotation("AA: zela", media_path="a.wav"), Annotation("varu", media_path="b.wav")]
    assert [result.speaker for result in attribute_speakers(annotations, "", "", False)] == ["AA", ""]


def test_label_overrides_the_tier_speaker_for_one_annotation():
    expected = [("Ann Lee", "zela"), ("BB", "varu"), ("Ann Lee", "moti")]
    assert get_speakers_and_labels(["AL: zela", "(BB) varu", "moti"], speaker="Ann Lee") == expected


def test_possible_speakers_include_every_speaker_of_an_annotation():
    annotations = [
        Annotation("AA: zela BB: varu"),
        Annotation("moti (AA) kodi"),
        Annotation("{LG} nus {SPEAKER=CC} tivo"),
    ]
    results = list(attribute_speakers(annotations, "", "", True))
    assert [get_label(result.text) for result in results] == ["zela varu", "moti kodi", "nus tivo"]
    assert [set(result.possible_speakers) for result in results] == [{"AA", "BB"}, {"AA", "BB"}, {"AA", "CC"}]


@pytest.mark.parametrize(
    "texts",
    [
        ["OK: zela", "varu", "moti"],
        ["zela", "BBC: varu", "moti"],
        ["NO: I did not", "he said no", "NO: never", "then he left", "and so on"],
        ["Dijo: ven", "zela", "Dijo: no", "varu"],
        ["A: ko:ri", "Ta: mo:ti", "E: zela"],
        ["Ka: zela", "Ka: mo:ti", "Ka: varu"],
        ["Ko:ri zela", "Ko:ri varu"],
        ["ma: zela", "ta: varu", "ma: moti"],
        ["KO: ZELA", "VARU", "MOTI"],
        ["(Be)cause zela", "(Be)cause varu"],
        ["{LG} zela", "[NS] varu", "[NS] moti", "(Laughs) kodi", "(UNK) nus"],
    ],
)
def test_words_that_resemble_speaker_labels_are_kept(texts):
    assert get_speakers_and_labels(texts) == [("", get_label(text)) for text in texts]


def test_acronyms_at_the_start_of_listed_clips_are_kept():
    texts = ["BBC: zela", "varu", "USA: moti", "kodi", "nus"]
    assert get_speakers_and_labels(texts, is_one_recording=False) == [("", get_label(text)) for text in texts]
