"""Reader for SubRip (.srt) and WebVTT (.vtt). pysubs2 is not used, since it returns notes and cue ids as text."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile, takewhile
from pathlib import Path

from storian.errors import UnreadableFileError
from storian.formats.readers.rolling_captions import Cue, unroll_cues
from storian.formats.timestamps import build_timed_annotation
from storian.formats.transcript import Annotation, SentenceRecord, Transcript
from storian.utils.html_ruby import remove_ruby_text
from storian.utils.text_files import read_text_with_unix_newlines

CUE_TIMING = re.compile(r"\s*(\S+?)\s*-->\s*(\S*)")
VOICE_TAG = re.compile(r"<v(?:\.[^\s>]*)?\s+([^<>]*)>")
STYLE_TAG = re.compile(r"</?(?:[ibus]|c|v|font|lang|span|em|strong)(?:[.\s][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.I)
LINE_BREAK = re.compile(r"<br ?/?>|\\[Nnh]")  # HTML's, and those that remain after conversion from SubStation Alpha
# Closed captions describe a sound in parentheses, on a separate row or in uppercase. A short (AA) is a speaker label.
SOUND_DESCRIPTION_ROW = re.compile(r"[\s–—-]*[(（]([^()（）]{5,})[)）]")
UPPERCASE_SOUND_DESCRIPTION = re.compile(r"\(([A-Z][A-Z ,'-]{4,})\)(?!:)")
REPEATED_CUE_MESSAGE = "it only repeats the text of the previous cue"


def read_subtitles(path: Path, encoding: str) -> Transcript:
    rows = read_text_with_unix_newlines(path, encoding).split("\n")
    timing_indices = [index for index, row in enumerate(rows) if "-->" in row]
    if not timing_indices:
        raise UnreadableFileError("it has no cue timings such as 00:00:01,000 --> 00:00:02,500")
    cues, records = [], list[SentenceRecord]()
    for index, next_index in zip(timing_indices, [*timing_indices[1:], len(rows) + 1], strict=True):
        payload = _extract_payload(rows[index + 1 : next_index], is_last_cue=next_index > len(rows))
        if not (payload := [row for row in payload if _remove_style(row)]):
            continue
        timing = CUE_TIMING.match(rows[index])
        start, end = timing.groups() if timing else ("?", "?")
        annotation = build_timed_annotation(start, end, row_number=index + 1)
        texts = list(map(_remove_style, payload))
        if annotation.end is None:  # the timing is invalid
            records.append((annotation, {"text": " ".join(texts)}))
        else:
            cues.append(Cue(annotation.start, annotation.end, payload, texts, annotation.row_number))
    records += (record for cue in unroll_cues(cues) for record in _split_by_voice(cue))
    return Transcript.from_records(sorted(records, key=lambda record: record[0].row_number))


def _extract_payload(rows: list[str], is_last_cue: bool) -> list[str]:
    """Return the cue's text rows from the `rows` between its timing and the next. The first row may be blank."""
    remaining_rows = list(dropwhile(lambda row: not row.strip(), rows))
    payload, follows_blank_row = list(takewhile(str.strip, remaining_rows)), len(remaining_rows) < len(rows)
    if not payload or (follows_blank_row and re.match(r"(?:NOTE|STYLE|REGION)\b", payload[0])):
        return []
    reaches_next_timing = not is_last_cue and len(payload) == len(remaining_rows)
    if reaches_next_timing and (follows_blank_row or payload[-1].strip().isdecimal()):
        payload.pop()  # the next cue's identifier
    return [row.strip() for row in payload]


def _remove_style(text: str) -> str:
    return " ".join(STYLE_TAG.sub("", remove_ruby_text(LINE_BREAK.sub(" ", text))).split())


def _bracket_sound_descriptions(row: str) -> str:
    """Rewrite descriptions of sounds as [comments], which are removed from the text of every format."""
    if match := SOUND_DESCRIPTION_ROW.fullmatch(_remove_style(row)):
        return row.replace(match[0], f"[{match[1]}]")
    return UPPERCASE_SOUND_DESCRIPTION.sub(r"[\1]", row)


def _split_by_voice(cue: Cue) -> Iterator[SentenceRecord]:
    """Yield one record for each WebVTT voice span of `cue`, and one for any text before the first voice tag."""
    annotation = Annotation("", cue.start, cue.end, row_number=cue.row_number)
    if not cue.rows:
        yield replace(annotation, error_message=REPEATED_CUE_MESSAGE), {"text": "…"}
    untagged_text, *speakers_and_texts = VOICE_TAG.split(" ".join(map(_bracket_sound_descriptions, cue.rows)))
    speakers, texts = ["", *speakers_and_texts[::2]], [untagged_text, *speakers_and_texts[1::2]]
    for speaker, styled_text in zip(speakers, texts, strict=True):
        if text := html.unescape(_remove_style(styled_text)).strip():
            yield replace(annotation, speaker=html.unescape(speaker)), {"text": text}
