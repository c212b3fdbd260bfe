"""How markup, speaker labels and the speech rate of an annotation's text affect the corpus that is read."""

import pytest

from storian.corpus.candidates import describe_impossible_rate
from tests.support.samples import list_exclusions, read_sample_corpus, write_eaf, write_wav


def read_annotation_texts(directory, texts, **source):
    write_wav(directory / "a.wav", 2 * len(texts))
    write_eaf(directory / "a.eaf", {"tx": [(2 * index, 2 * index + 1.5, text) for index, text in enumerate(texts)]})
    return read_sample_corpus(directory, tier="tx", **source)


def test_words_in_parentheses_are_reported_and_replace_removes_them(tmp_path):
    texts = ["zela (child enters) varu", "moti (0.4) kodi"]
    assert read_annotation_texts(tmp_path, texts).stats.punctuation_marks == {"(…": (1, "(child")}
    corpus = read_annotation_texts(tmp_path, texts, replace={"(": "[", ")": "]"})
    assert ([utterance.text for utterance in corpus.utterances], corpus.stats.punctuation_marks) == (
        ["zela varu", "moti kodi"],
        {},
    )


def test_annotations_with_only_markup_are_excluded_and_reported(tmp_path):
    texts = ["zela varu", "0.", "%ignore%", "((door shuts))", "{NS}", "sil", "0 [=! cries] .", "(tape ends)"]
    corpus = read_annotation_texts(tmp_path, [*texts, "kodi 0 nus", "(Tivo rem.)"])
    assert [utterance.text for utterance in corpus.utterances] == ["zela varu", "kodi 0 nus", "tivo rem"]
    assert list_exclusions(corpus) == {"has no words": [f"a.eaf at {2 * index}.00 s" for index in range(1, 8)]}


def test_labeled_speaker_can_be_withdrawn(tmp_path):
    corpus = read_annotation_texts(tmp_path, ["(AA) zela", "(BB) varu", "moti", "(AA) kodi"], without_speakers="BB")
    assert [(utterance.speaker, utterance.text) for utterance in corpus.utterances] == [("AA", "zela"), ("AA", "kodi")]


def test_annotation_with_too_much_text_is_excluded_and_reported(tmp_path):
    corpus = read_annotation_texts(tmp_path, ["zela " * 10, "zela " * 20, "a"])
    assert [utterance.start for utterance in corpus.utterances] == [0, 4]
    (exclusion,) = corpus.exclusions
    assert (exclusion.what, exclusion.reason) == ("a.eaf at 2.00 s", "too much text for its span")
    assert exclusion.detail.startswith("80 letters in 1.50 s")


def test_clip_with_too_much_text_is_excluded_and_reported(tmp_path):
    for stem, word_count in (("a", 10), ("b", 20)):
        write_wav(tmp_path / f"{stem}.wav", 1.5)
        (tmp_path / f"{stem}.txt").write_text("zela " * word_count)
    corpus = read_sample_corpus(tmp_path)
    assert [utterance.recording for utterance in corpus.utterances] == ["a.wav"]
    assert list_exclusions(corpus) == {"too much text for its span": ["b.txt at 0.00 s"]}


@pytest.mark.parametrize("syllable", ["ngga ", "t͡sʰɯ̃ː˥˩", "ma55 ", "क्षि", "きょ", "山", "한", "ዘ", "น้ำ"])
@pytest.mark.parametrize("duration", [0.2, 1, 10])
def test_fast_speech_is_possible_in_any_script(syllable, duration):
    syllables_per_second = 7 if syllable.startswith("ngg") else 12
    assert not describe_impossible_rate(syllable * round(syllables_per_second * duration), duration)
    assert describe_impossible_rate(syllable * round(100 * duration), duration)
