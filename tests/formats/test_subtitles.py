"""SubRip and WebVTT: each spoken word is read once, and nothing else is read."""

import pytest

from tests.support.samples import list_exclusions, list_spans, read_sample_corpus, write_wav
from tests.support.transcript_writers import format_timestamp


@pytest.fixture(params=["vtt", "srt"])
def read_cues(request, tmp_path):
    def write_and_read_cues(*cues):
        write_wav(tmp_path / "a.wav", 9)
        header, decimal_mark = ("WEBVTT\n\n", ".") if request.param == "vtt" else ("", ",")
        blocks = [
            f"{number}\n{format_timestamp(start, decimal_mark)} --> {format_timestamp(end, decimal_mark)}\n{text}\n"
            for number, (start, end, text) in enumerate(cues, 1)
        ]
        (tmp_path / f"a.{request.param}").write_text(header + "\n".join(blocks), "utf-8")
        return read_sample_corpus(tmp_path)

    return write_and_read_cues


@pytest.mark.parametrize("blank_row", [" ", ""])
def test_automatic_captions_keep_spoken_repetitions(read_cues, blank_row):
    corpus = read_cues(
        (0, 1, f"{blank_row}\nzela<00:00:00.500><c> moti</c>"),
        (1, 1.01, f"zela moti\n{blank_row}"),
        (1.01, 2, "zela moti\nzela<00:00:01.500><c> moti</c>"),
        (2, 2.01, f"zela moti\n{blank_row}"),
        (4, 5, f"{blank_row}\nzela<00:00:04.500><c> moti</c>"),
        (5, 5.01, f"zela moti\n{blank_row}"),
        (5.01, 6, "zela moti\nkena"),
    )
    assert list_spans(corpus) == [(0, 1, "zela moti"), (1.01, 2, "zela moti"), (4, 5, "zela moti"), (5.01, 6, "kena")]
    assert len(list_exclusions(corpus)["line not read"]) == 3


def test_roll_up_captions_of_three_rows(read_cues):
    rows = ["zela moti", "kena dara", "tivo rem", "kodi nus"]
    corpus = read_cues(*((index, index + 1, "\n".join(rows[max(index - 2, 0) : index + 1])) for index in range(4)))
    assert list_spans(corpus) == [(index, index + 1, row) for index, row in enumerate(rows)]


@pytest.mark.parametrize(
    "texts",
    [
        ["zela", "zela moti", "zela moti varu", "kena", "kena dara"],
        ["<u>zela</u> moti varu", "zela <u>moti</u> varu", "zela moti <u>varu</u>", "<u>kena</u> dara", "kena dara"],
    ],
)
def test_word_by_word_captions_are_merged(read_cues, texts):
    corpus = read_cues(*((index, index + 1, text) for index, text in enumerate(texts)))
    assert list_spans(corpus) == [(0, 3, "zela moti varu"), (3, 5, "kena dara")]


def test_staggered_captions_end_where_the_next_starts(read_cues):
    corpus = read_cues((0, 4, "zela"), (2, 6, "moti"), (4, 8, "varu"), (6, 8, "kena"))
    assert list_spans(corpus) == [(0, 2, "zela"), (2, 4, "moti"), (4, 6, "varu"), (6, 8, "kena")]


@pytest.mark.parametrize(
    "texts",
    [
        ["zela moti", "zela moti", "zela moti", "kena"],
        ["zela\nmoti", "moti\nvaru", "kena\ndara", "tivo\nrem"],
        ["zela", "zela moti", "kena", "dara"],
    ],
)
def test_repetitions_in_ordinary_captions_are_kept(read_cues, texts):
    corpus = read_cues(*((index, index + 1, text) for index, text in enumerate(texts)))
    assert [utterance.text for utterance in corpus.utterances] == [text.replace("\n", " ") for text in texts]


def test_ruby_text_sounds_and_empty_cues_are_not_speech(read_cues):
    corpus = read_cues(
        (0, 1, "<ruby>山<rt>やま</rt></ruby>へ<ruby>行<rt>i</ruby>く"),
        (1, 2, ""),
        (2, 3, "<i>(a truck goes by)</i>"),
        (3, 4, "(ENGINE STARTS) zela (moti)\\Nvaru"),
    )
    assert list_spans(corpus) == [(0, 1, "山へ行く"), (3, 4, "zela moti varu")]


def test_webvtt_identifiers_notes_and_voice_tags_are_not_text(corpus_directory):
    (corpus_directory / "a.vtt").write_text(
        "WEBVTT\n\nfirst cue\n00:01.000 --> 00:02.000 align:start\n<v.loud Ann Lee><c.x>ze</c>la &amp;\n"
        "<00:01.500>varu\n\nNOTE check this\n\nsecond\n00:03.000 --> 00:04.000\n<v AA>one <v BB>two\n"
    )
    (utterance,) = read_sample_corpus(corpus_directory).utterances
    assert (utterance.start, utterance.end, utterance.speaker, utterance.text) == (1, 2, "Ann Lee", "zela varu")
