"""Transcriber, FLEx and Pangloss documents."""

from xml.etree.ElementTree import fromstring

import pytest

from storian.errors import StorianError
from storian.formats.readers.transcriber import parse_transcriber
from tests.support.samples import list_spans, read_sample_corpus, write_wav


def format_flex_text(recording_stem, phrase_items=""):
    """Return a one-phrase text, whose first word is `recording_stem` and whose second word is a loanword."""
    tokens = [("txt", "qaa", recording_stem), ("txt", "en", "ok"), ("txt", "qaa", "ta"), ("punct", "qaa", ".")]
    words = "".join(
        f'<word><item type="{item_type}" lang="{writing_system}">{text}</item></word>'
        for item_type, writing_system, text in tokens
    )
    guid = f"guid-{recording_stem}"
    return (
        f'<interlinear-text><phrases><phrase begin-time-offset="0" end-time-offset="900" media-file="{guid}">'
        f"{phrase_items}<words>{words}</words></phrase></phrases>"
        f'<media-files><media guid="{guid}" location="C:\\x\\{recording_stem}.wav"/></media-files></interlinear-text>'
    )


def test_transcriber_excludes_overlapping_and_unintelligible_segments(corpus_directory):
    (corpus_directory / "notes.trs").write_text(
        '<Trans audio_filename="a.mp3"><Speakers><Speaker id="1" name="AA"/><Speaker id="2" name="BB"/></Speakers>'
        '<Turn speaker="1 2" startTime="0" endTime="3"><Sync time="0"/><Who nb="1"/><Who nb="2"/>zela'
        '<Sync time="1"/><Who nb="1"/>both<Who nb="2"/>speak<Sync time="2"/><Who nb="1"/>mo <Event desc="pi"/></Turn>'
        '<Turn speaker="1" startTime="3" endTime="5"><Sync time="3"/><Sync time="4"/>ta<Event desc="r"/>ko</Turn>'
        "</Trans>"
    )
    corpus = read_sample_corpus(corpus_directory)
    assert list_spans(corpus) == [(0, 1, "zela"), (4, 5, "ta ko")]
    assert [utterance.speaker for utterance in corpus.utterances] == ["BB", "AA"]


def test_transcriber_aliases_omit_generated_ids_and_roles():
    speakers = {"spk1": "Bo Tam", "AL": "Ann Lee", "spk3": "Kim Soro (KS)", "spk4": "Eva (interviewer)"}
    elements = "".join(f'<Speaker id="{speaker_id}" name="{name}"/>' for speaker_id, name in speakers.items())
    transcript = parse_transcriber(fromstring(f"<Trans><Speakers>{elements}</Speakers></Trans>"))
    assert transcript.speaker_aliases == [("Ann Lee", "AL"), ("Kim Soro (KS)", "Kim Soro", "KS")]


def test_flex_texts_are_paired_with_their_own_recordings(corpus_directory):
    write_wav(corpus_directory / "b.wav")
    (corpus_directory / "all.flextext").write_text(
        f"<document>{format_flex_text('a')}{format_flex_text('b')}</document>"
    )
    utterances = read_sample_corpus(corpus_directory).utterances
    assert [(utterance.recording, utterance.text) for utterance in utterances] == [
        ("a.wav", "a ok ta"),
        ("b.wav", "b ok ta"),
    ]


def test_flex_text_with_two_writing_systems_is_ambiguous(corpus_directory):
    phonetic_item = '<item type="txt" lang="qaa-fonipa">ata</item>'
    (corpus_directory / "all.flextext").write_text(f"<document>{format_flex_text('a', phonetic_item)}</document>")
    with pytest.raises(StorianError, match="txt-qaa-fonipa: ata"):
        read_sample_corpus(corpus_directory)


def test_pangloss_sentence_without_a_form_is_built_from_morphemes(corpus_directory):
    (corpus_directory / "a.xml").write_text(
        '<TEXT><S who="AA"><AUDIO start="1" end="2"/><W><M><FORM>ze-</FORM></M><M><FORM>la</FORM></M></W>'
        "<W><FORM>varu</FORM></W></S></TEXT>"
    )
    (utterance,) = read_sample_corpus(corpus_directory).utterances
    assert (utterance.start, utterance.end, utterance.speaker, utterance.text) == (1, 2, "AA", "zela varu")
