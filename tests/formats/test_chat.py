"""CHAT's time bullets, transcription codes and participants."""

import signal

import pytest

from storian.formats.readers import chat
from storian.utils.signals import Interrupted, handle_signals
from tests.support.samples import list_exclusions, list_spans, read_sample_corpus, write_item


def write_chat(directory, body, participants="AA Adult"):
    (path := directory / "a.cha").write_text(f"@Begin\n@Participants:\t{participants}\n{body}@End\n")
    return path


def test_utterance_is_verbatim_and_spans_all_its_bullets(corpus_directory):
    write_chat(
        corpus_directory,
        "*AA:\t<zela mo> [/] zela &=laughs ta [: tako] \x150_900\x15\n\t(.) varu . \x15900_2000\x15\n"
        "*AA:\twww . \x152000_3000\x15\n"
        "*AA:\tno time .\n",
    )
    corpus = read_sample_corpus(corpus_directory)
    assert list_spans(corpus) == [(0, 2, "zela mo zela ta varu")]
    assert corpus.utterances[0].speaker == "AA"
    assert set(list_exclusions(corpus)) == {"has words that were not understood", "line not read"}


@pytest.mark.parametrize(
    ("main_tier", "expected_texts"),
    [
        ("kena xx dara .", []),
        ("<kena yy> [/] dara .", []),
        ("kena xx@s .", []),
        ("0 [=! cries] .", []),
        ("kena [% xx] taxx xxa .", ["kena taxx xxa"]),
        ("kena # dara #1_5 00the ma55 .", ["kena dara ma55"]),
        ("kena &*BB:mhm &{l=laughs dara &}l=laughs &-um .", ["kena dara um"]),
    ],
)
def test_transcription_codes_are_not_words(corpus_directory, main_tier, expected_texts):
    write_chat(corpus_directory, f"*AA:\tzela . \x150_900\x15\n*AA:\t{main_tier} \x151000_2900\x15\n")
    corpus = read_sample_corpus(corpus_directory)
    assert [utterance.text for utterance in corpus.utterances] == ["zela", *expected_texts]


def test_participant_code_and_name_are_aliases(tmp_path):
    path = write_chat(tmp_path, "*AL:\tzela . \x150_900\x15\n", participants="AL Ann_Lee Adult, CHI Target_Child")
    assert chat.read_chat(path, "utf-8").speaker_aliases == [("AL", "Ann Lee", "Ann_Lee")]


def test_sigterm_during_parsing_is_not_reported_as_an_invalid_file(corpus_directory, monkeypatch):
    write_item(corpus_directory, "b")
    write_chat(corpus_directory, "*AA:\tzela . \x150_900\x15\n")
    monkeypatch.setattr(chat, "_parse_utterance", lambda utterance: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Interrupted), handle_signals():
        read_sample_corpus(corpus_directory)
