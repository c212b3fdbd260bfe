from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest

from storian.config.sections import ExtraTextConfig, SourceConfig
from storian.corpus import extra_text
from storian.corpus.extra_text import read_extra_text
from storian.corpus.loader import read_corpus
from storian.corpus.manifest import ExclusionReason
from storian.errors import StorianError
from tests.support.samples import ANNOTATIONS, make_utterance, write_crate, write_eaf, write_item, write_wav

LIFT = """<?xml version="1.0" encoding="UTF-8"?>
<lift version="0.13">
<header><fields><field tag="x"><form lang="en"><text>field description</text></form></field></fields></header>
<entry id="1">
  <lexical-unit>
    <form lang="erk-fonipa"><text>ŋalu</text></form><form lang="erk"><text>galu</text></form>
    <form lang="erk-Zxxx-x-audio"><text>galu.wav</text></form>
  </lexical-unit>
  <citation><form lang="erk"><text>nagalu</text></form></citation>
  <variant><form lang="erk"><text>kalu</text></form></variant>
  <etymology><form lang="erk"><text>*kalo</text></form></etymology>
  <sense>
    <gloss lang="en"><text>house</text></gloss>
    <definition><form lang="erk"><text>definition</text></form></definition>
    <reversal type="en"><form lang="en"><text>home</text></form></reversal>
    <subsense><example>
      <form lang="erk"><text>Tivo <span class="b">galu</span> rem.</text></form>
      <translation><form lang="en"><text>The house is big.</text></form></translation>
    </example></subsense>
  </sense>
</entry>
<entry id="2"><lexical-unit><form lang="erk"><text>ki</text></form></lexical-unit>
  <trait name="morph-type" value="suffix"/></entry>
<entry id="3" dateDeleted="2020-01-01"><lexical-unit><form lang="erk"><text>old</text></form></lexical-unit></entry>
</lift>
"""
TOOLBOX_DICTIONARY = """\\_sh v3.0  400  MDF 4.0

\\lx galu
\\lc nagalu
\\va kalu
\\ps n
\\ge house
\\de a building
for people
\\xv Tivo |fv{galu}
rem.
\\xe The house is big.

\\lx -ki
\\ge TR
"""
TOOLBOX_XML_DICTIONARY = (
    "<database><lxGroup><lx>galu</lx><lc>nagalu</lc><va>kalu</va><ge>house</ge>"
    "<xvGroup><xv>Tivo galu rem.</xv><xe>The house is big.</xe></xvGroup></lxGroup>"
    "<lxGroup><lx>-ki</lx></lxGroup></database>"
)
SENTENCES = {"Mina kodi varu.": "The man is in the house.", "Nus tivo zela.": "She went to the garden."}
FLEX_PHRASE = '<phrase><item type="txt" lang="erk">{}</item><item type="gls" lang="en">{}</item></phrase>'
UNALIGNED_TRANSCRIPTS = {
    "a.flextext": "<document><phrases>{}</phrases></document>".format(
        "".join(FLEX_PHRASE.format(*pair) for pair in SENTENCES.items())
    ),
    "a.txt": "".join(f"\\ref 1\n\\tx {text}\n\\ge gloss\n\\ft {meaning}\n\n" for text, meaning in SENTENCES.items()),
    "a.xml": "<TEXT>{}</TEXT>".format(
        "".join(f"<S><FORM>{text}</FORM><TRANSL>{meaning}</TRANSL></S>" for text, meaning in SENTENCES.items())
    ),
    "a.csv": "start,end,text,translation\n"
    + "".join(f"{start},{start + 2},{text},{SENTENCES[text]}\n" for start, text in zip((0, 3), SENTENCES, strict=True)),
    "b.csv": "My texts\ntext;translation\n" + "".join(f"{text};{meaning}\n" for text, meaning in SENTENCES.items()),
    "b.txt": "id\tsentence\tEnglish\n" + "".join(f"1\t{text}\t{meaning}\n" for text, meaning in SENTENCES.items()),
}


def write_text(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def read_entry(path, held_out_texts=(), entry_tier=(), split="train", **settings):
    """Read `path` for a corpus in `corpus/`, whose utterances are in `split`. Return the text and the exclusions."""
    if not Path("corpus").exists():
        write_item(Path("corpus"), "item")
    source = SourceConfig(path="corpus", **settings)
    corpus = read_corpus(source)
    utterances = [replace(utterance, split=split) for utterance in corpus.utterances]
    utterances += [make_utterance(text, text, split="test") for text in held_out_texts]
    entry = ExtraTextConfig(path=str(path), tier=list(entry_tier))
    (text_source,), exclusions = read_extra_text([entry], source, replace(corpus, utterances=utterances))
    return text_source, {(exclusion.reason, exclusion.what): exclusion.detail for exclusion in exclusions}


def read_lines(path, **settings):
    return read_entry(path, **settings)[0].lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_held_out_transcripts_are_removed_in_any_formatting(encoding):
    held_out_texts = {"p̃ale nus", "zela moti varu kodi tivo rem", "io mina"}
    lines = [
        "P$ale, NUS!",
        "3:16 p̃ale nus",
        "Io. Mina.",
        "First one. P̃ale nus? Last one.",
        "he said zela moti varu kodi tivo rem and left",
        "wrapped zela moti varu",
        "kodi tivo rem here",
        "",
        "a p̃ale nus by chance",
        "moti varu kodi tivo rem",
        "zela motti varu kodi tivu rem",
    ]
    write_text("texts/story.TXT", "\r\n".join(lines), encoding)
    result, exclusions = read_entry("texts", held_out_texts, replace={"p$": "p̃"})
    assert (result.lines, result.removed_count) == (["first one", "last one", "a p̃ale nus by chance"], 9)
    assert exclusions == {(ExclusionReason.TEXT_HELD_OUT, "texts/story.TXT"): "9 lines"}


def test_held_out_transcript_is_removed_despite_a_speaker_label():
    result, _ = read_entry(write_text("talk.txt", "AA: Io mina.\nBB: Kodi [laughs] nus."), {"io mina"})
    assert (result.lines, result.removed_count) == (["kodi nus"], 1)


def test_other_transcript_of_held_out_audio_is_removed_whatever_its_words():
    annotations = [(0.2, 1.0, "sera mwoti"), (1.2, 2.2, "koti pwale"), (3.1, 3.4, "mina")]
    write_eaf(Path("old/first.eaf"), {"default": annotations}, [("file:../corpus/item.wav", 0)])
    write_text("old/item.txt", "sera mwoti koti")
    result, _ = read_entry("old", split="test")
    assert (result.lines, result.removed_count) == (["mina"], 3)
    assert len(read_lines("old", split="train")) == 4


@pytest.mark.parametrize(
    ("file_name", "text"), [("a.lift", LIFT), ("a.db", TOOLBOX_DICTIONARY), ("a.xml", TOOLBOX_XML_DICTIONARY)]
)
def test_dictionary_gives_only_its_vernacular_words_and_examples(file_name, text):
    result, exclusions = read_entry(write_text(file_name, text))
    assert result.lines == ["galu", "nagalu", "kalu", "tivo galu rem"]
    assert exclusions[ExclusionReason.AFFIX, file_name] == "1 line"
    assert (ExclusionReason.TIER_NOT_SELECTED, file_name) in exclusions


def test_entry_tier_selects_a_writing_system_or_markers():
    assert read_lines(write_text("a.lift", LIFT), entry_tier=["erk-fonipa"]) == ["ŋalu"]
    assert read_lines(write_text("a.txt", TOOLBOX_DICTIONARY), entry_tier=["lx", "va"]) == ["galu", "kalu"]
    with pytest.raises(StorianError, match=r"no marker or writing system 'bis'.*erk"):
        read_lines("a.lift", entry_tier=["bis"])


@pytest.mark.parametrize("file_name", UNALIGNED_TRANSCRIPTS)
def test_transcript_without_audio_gives_its_transcription_and_no_translation(file_name):
    write_text(file_name, UNALIGNED_TRANSCRIPTS[file_name])
    assert read_lines(file_name, tier="default") == ["mina kodi varu", "nus tivo zela"]


def test_language_tier_applies_unless_the_entry_has_its_own():
    write_eaf(Path("a.eaf"), {"default": ANNOTATIONS[:1], "tx": [(0.2, 1.0, "mina")]})
    assert read_lines("a.eaf", tier="default") == ["zela m̃oti varu"]
    assert read_lines("a.eaf", tier="default", entry_tier=["tx"]) == ["mina"]


@pytest.mark.parametrize("text", ["word,nafsan\nhouse,galu\n", "galu\thouse\nmina\tman\n"])
def test_table_with_an_ambiguous_column_is_rejected(text):
    with pytest.raises(StorianError, match="tier: COLUMN"):
        read_lines(write_text("words.txt" if "\t" in text else "words.csv", text))


def test_word_list_in_a_workbook_gives_the_selected_column():
    workbook = openpyxl.Workbook()
    for row in (["word", "nafsan"], ["house", "galu"], ["man", "mina"]):
        workbook.active.append(row)
    workbook.create_sheet("Notes").append(["Collected in the village"])
    workbook.save("words.xlsx")
    result, exclusions = read_entry("words.xlsx", entry_tier=["Nafsan"])
    assert result.lines == ["galu", "mina"] and "'Notes'" in exclusions[ExclusionReason.TEXT_UNREADABLE, "words.xlsx"]


def test_prose_with_one_line_that_resembles_a_timed_label_is_read_whole():
    assert len(read_lines(write_text("a.txt", "3.1 3.2 mina\nkodi nus\ntivo rem\n"))) == 3


def test_machine_draft_and_unsupported_file_in_a_directory_are_named():
    for name in ("a.txt", "b.draft.txt", "c.docx"):
        write_text(f"texts/{name}", f"mina {name[0]}")
    result, exclusions = read_entry("texts")
    assert result.lines == ["mina a"]
    assert set(exclusions) == {
        (ExclusionReason.UNCHECKED_DRAFT, "texts/b.draft.txt"),
        (ExclusionReason.UNSUPPORTED_FORMAT, "texts/c.docx"),
    }


@pytest.mark.parametrize(
    ("file_name", "message"),
    [
        ("absent", "does not exist"),
        ("a.docx", "not in a format"),
        ("long.txt", "hold more than"),
        ("empty.txt", "no usable text"),
        ("broken.lift", "XML is broken"),
    ],
)
def test_unusable_file_is_rejected(monkeypatch, file_name, message):
    monkeypatch.setattr(extra_text, "MAX_TOTAL_CHARACTERS", 5)
    for name, text in {"a.docx": "", "long.txt": "too long", "empty.txt": "\n", "broken.lift": "<lift>"}.items():
        write_text(name, text)
    with pytest.raises(StorianError, match=message):
        read_lines(file_name)


@pytest.mark.parametrize("path", ["XX1/002/story.txt", "link.txt", "XX1"])
def test_text_of_a_closed_item_needs_permission_even_through_a_symlink(path):
    write_text("XX1/002/story.txt", "kodi nus")
    write_crate(Path("XX1/002"), "Closed")
    Path("link.txt").symlink_to(Path("XX1/002/story.txt").absolute())
    with pytest.raises(StorianError, match="XX1-002"):
        read_lines(path)
    assert read_lines(path, permitted="XX1-002") == ["kodi nus"]


def test_own_transcript_of_a_closed_recording_is_left_out():
    write_item(Path("corpus/XX1/001"), "open")
    write_wav(Path("corpus/XX1/002/secret.wav"))
    write_crate(Path("corpus/XX1/002"), "Closed")
    write_eaf(Path("texts/mine.eaf"), media=[("file:../corpus/XX1/002/secret.wav", 0)])
    write_text("texts/other.txt", "mina")
    result, exclusions = read_entry("texts")
    assert result.lines == ["mina"] and list(exclusions) == [(ExclusionReason.ITEM_NOT_OPEN, "XX1-002")]


def test_withdrawn_speakers_lines_are_left_out_under_any_of_their_names():
    def write_dialogue(path, speaker, texts):
        tiers = {
            f"tx@{code}": {"lines": [(start, start + 1, text)], "speaker": name}
            for code, name, start, text in zip(("AL", "BB"), (speaker, "Bob Brown"), (0, 2), texts, strict=True)
        }
        write_eaf(path, tiers)

    write_wav(Path("corpus/talk.wav"))
    write_dialogue(Path("corpus/talk.eaf"), "Ann Lee", ["secret one", "kodi"])
    write_dialogue(Path("texts/a.eaf"), "", ["secret two", "mina a"])
    write_text("texts/b.txt", "AL: secret three\nsecret continued\nBB: mina b\n")
    write_text("texts/c.csv", "speaker,text\nAnn Lee,secret four\nBob Brown,mina c\n,secret unattributed\n")
    write_text("texts/d.txt", "mina d")
    write_text("texts/talk.txt", "secret copy of the recording")
    result, exclusions = read_entry("texts", without_speakers="Ann Lee")
    assert result.lines == ["mina a", "mina b", "mina c", "mina d"]
    assert exclusions[ExclusionReason.SPEAKER_WITHDRAWN, "texts/b.txt"] == "2 lines"
