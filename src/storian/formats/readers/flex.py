"""Parser for the interlinear texts that FLEx (FieldWorks Language Explorer) exports (.flextext)."""

from urllib.parse import unquote
from xml.etree.ElementTree import Element

from storian.formats.timestamps import MILLISECOND, build_timed_annotation
from storian.formats.transcript import SentenceRecord, Transcript
from storian.utils.text_files import get_element_text


def parse_flextext(root: Element) -> Transcript:
    """A tier's name is its item type and writing system, as in txt-erk. Its `type` is the item type."""
    media_paths_by_guid = {
        media.get("guid"): unquote(media.get("location", "")).removeprefix("file:")
        for media in root.iterfind(".//media-files/media")
    }
    media_path = next(iter(media_paths_by_guid.values())) if len(media_paths_by_guid) == 1 else ""
    records = (_parse_phrase(phrase, media_paths_by_guid) for phrase in root.iterfind(".//phrases/*"))
    transcript = Transcript.from_records(records, media_path)
    for tier in transcript.tiers:
        tier.type = tier.name.partition("-")[0].replace("lit", "translation")
    return transcript


def _parse_phrase(phrase: Element, media_paths_by_guid: dict[str | None, str]) -> SentenceRecord:
    texts = {f"{item.get('type')}-{item.get('lang')}": get_element_text(item) for item in phrase.iterfind("item")}
    for writing_system, text in _join_words(phrase).items():
        if not texts.get(tier_name := f"txt-{writing_system}"):
            texts[tier_name] = text
    annotation = build_timed_annotation(
        phrase.get("begin-time-offset"),
        phrase.get("end-time-offset"),
        MILLISECOND,
        speaker=phrase.get("speaker", ""),
        media_path=media_paths_by_guid.get(phrase.get("media-file"), ""),
    )
    return annotation, texts


def _join_words(phrase: Element) -> dict[str | None, str]:
    """Return the concatenated tokens of `phrase` for each writing system that covers at least half of its words.

    A loanword has a different writing system but belongs to the sentence, so its first item is used as a fallback.
    """
    tokens = [
        {item.get("lang"): item for item in word.iterfind("item") if item.get("type") in ("txt", "punct")}
        for word in phrase.iterfind("words/word")
    ]
    word_count = sum(any(map(_is_word, token.values())) for token in tokens)
    writing_systems = dict.fromkeys(system for token in tokens for system, item in token.items() if _is_word(item))
    return {
        system: " ".join(get_element_text(token.get(system, next(iter(token.values()), None))) for token in tokens)
        for system in writing_systems
        if 2 * sum(_is_word(token.get(system)) for token in tokens) >= word_count
    }


def _is_word(item: Element | None) -> bool:
    return item is not None and item.get("type") == "txt"
