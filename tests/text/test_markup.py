"""A training label contains the spoken words and no markup."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from storian.config.sections import TextNormalizationConfig
from storian.text.markup import find_placeholder_labels, has_unintelligible_speech, remove_markup
from storian.text.normalization import normalize_text

NON_SPEECH_MARKS = [
    *["[laughs]", "[disfluency]", "[noise]", "<silence>", "{NS}", "{door shuts}", "((points at the map))", "%ignore%"],
    *["(0.4)", "(.5)", "(1,5)", "(2 sec)", "(.)", "(coughs)", "(long pause)", "(rires)", "*laughs*", "（笑）"],
    *["[a [nested] comment]", "[[end Bislama]]"],
]


def get_label(text, letters=""):
    return normalize_text(remove_markup(text, letters), TextNormalizationConfig(letters=letters))


@settings(derandomize=True, max_examples=300)
@given(
    words=st.lists(st.sampled_from(["zela", "m̃oti", "ta'o", "ŋɯra", "ma55", "моти", "pause"]), min_size=1, max_size=5),
    insertions=st.lists(st.tuples(st.integers(0, 5), st.sampled_from(NON_SPEECH_MARKS)), max_size=4),
)
def test_marks_between_words_never_change_the_label(words, insertions):
    tokens = list(words)
    for index, mark in insertions:
        tokens.insert(index, mark)
    text = " ".join(tokens)
    assert (get_label(text), has_unintelligible_speech(text)) == (" ".join(words), False)


@pytest.mark.parametrize("mark", NON_SPEECH_MARKS)
def test_mark_without_spaces_separates_words(mark):
    assert get_label(f"{mark}zela{mark}varu{mark}") == "zela varu"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ra[r]u k[afa]m s<um>ulat ta{k}o ve(h)a", "raru kafam sumulat tako veha"),
        ("[i]pan ela[u] <um>alis [N]atam̃ol", "ipan elau umalis natam̃ol"),
        ("m̃[o]ti ta[p̃]a ra[r][u] ta['a]n k<-in->ain ra[x]u", "m̃oti tap̃a raru ta'an kinain raxu"),
        ("zela[sic] varu[NS] wantem[Bis] moti[2] kodi[points]tivo", "zela varu wantem moti kodi tivo"),
        ("<i>zela</i> <eng>ok</eng> varu<br>moti <i>kodi", "zela ok varu moti kodi"),
        ("<<fp>uh> <<laughing> zela> <Q varu moti Q>", "uh zela varu moti"),
        ("zela (varu [laughs] moti) &=coughs (2) (H) kodi", "zela varu moti kodi"),
        ("\x1b[32mzela\x1b[0m varu", "zela varu"),
        ("今日は[笑]晴れ[間]です", "今日は晴れです"),
        ("<ruby>山<rp>(</rp><rt>やま</rt><rp>)</rp>川<rt>かわ</ruby>へ海《うみ》と空（そら）", "山川へ海と空"),
    ],
)
def test_brackets_keep_only_spoken_letters(text, expected):
    assert get_label(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "zela (varu moti) kodi",
        "in the year (1990) he left",
        "(the music that they played was loud)",
        "ma(55) ta(3)",
        "50% ignore 20%",
        "*zela* siglo XX taxxa xx'a www",
        "it is unclear why the noise stopped",
        "quoi ?? 0.4 x",
        "現在（歴史的空間）に《論語》",
    ],
)
def test_words_that_resemble_marks_are_kept(text):
    assert (get_label(text), has_unintelligible_speech(text)) == (
        normalize_text(text, TextNormalizationConfig()),
        False,
    )


def test_brackets_that_are_letters_are_kept():
    assert get_label("k{t b}k [laughs]", letters="{}") == "k{t b}k"
    assert not has_unintelligible_speech("ta ??? ko", letters="?")


@pytest.mark.parametrize(
    "mark",
    [
        *["xx", "XXX", "???", "****", "[UNK]", "{unclear}", "((unintelligible))", "(( ))", "( )", "(x)", "{?}"],
        *["[inaudible 00:01:23]", "[two words unclear]", "<SPOKEN_NOISE>", "(unv.)", "[нрзб]", "<<ui>ta>"],
    ],
)
def test_unintelligible_speech_is_detected(mark):
    assert has_unintelligible_speech(f"zela {mark} varu")


def test_word_list_keeps_words_that_resemble_placeholders():
    assert find_placeholder_labels(["sil", "zela", "varu", "0", "1", "2"]) == set()
    assert "sil" in find_placeholder_labels(["sil", "zela", "sil", "varu"])
