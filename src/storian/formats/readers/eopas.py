"""Parser for EOPAS interlinear texts (.ixt)."""

from xml.etree.ElementTree import Element

from storian.formats.timestamps import build_timed_annotation
from storian.formats.transcript import SentenceRecord, Transcript
from storian.utils.text_files import get_element_text


def parse_eopas(root: Element) -> Transcript:
    media_paths = (meta.get("value", "") for meta in root.iterfind("header/meta") if meta.get("name") == "dc:source")
    return Transcript.from_records(map(_parse_phrase, root.iter("phrase")), next(media_paths, ""))


def _parse_phrase(phrase: Element) -> SentenceRecord:
    joined_words = " ".join(map(get_element_text, phrase.iterfind("wordlist/word/text")))
    texts = {
        "transcription": get_element_text(phrase.find("transcription")) or joined_words,
        "translation": get_element_text(phrase.find("translation")),
    }
    start, end = phrase.get("startTime"), phrase.get("endTime")
    return build_timed_annotation(start, end, speaker=phrase.get("speaker", "")), texts
