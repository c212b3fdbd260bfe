"""Parser for the XML files of the annotation tool Transcriber (.trs)."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from storian.formats.timestamps import build_timed_annotation
from storian.formats.transcript import SentenceRecord, Transcript

UNINTELLIGIBLE_EVENTS = {"pi", "pif", "unintelligible", "inaudible", "inintelligible"}  # values of <Event desc>
# Transcriber numbers the speakers of each file from spk1, so such an id is meaningless outside its file.
GENERATED_SPEAKER_ID = re.compile(r"(?:s|sp|spk|spkr|speaker|loc)?[\W_]*\d*", re.I)
NAME_WITH_ALIAS = re.compile(r"([^()]+)\(([^()]+)\)")  # Ann Lee (AL), or AL (Ann Lee)


def parse_transcriber(root: Element) -> Transcript:
    names_by_id = {speaker.get("id"): speaker.get("name", "") for speaker in root.iter("Speaker")}
    records = (record for turn in root.iter("Turn") for record in _parse_turn(turn, names_by_id))
    transcript = Transcript.from_records(records, root.get("audio_filename", ""))
    alias_groups = (_list_aliases(speaker_id or "", name) for speaker_id, name in names_by_id.items())
    transcript.speaker_aliases = [aliases for aliases in alias_groups if len(aliases) > 1]
    return transcript


def _list_aliases(speaker_id: str, name: str) -> tuple[str, ...]:
    """Return every name that a <Speaker> element defines for its speaker."""
    aliases = [name] if GENERATED_SPEAKER_ID.fullmatch(speaker_id) else [name, speaker_id]
    match = NAME_WITH_ALIAS.fullmatch(name.strip())
    if match and any(group.isupper() for group in match.groups()):  # excludes a role, as in Ann (interviewer)
        aliases += match.groups()
    return tuple(dict.fromkeys(filter(None, map(str.strip, aliases))))


def _parse_turn(turn: Element, names_by_id: dict[str | None, str]) -> Iterator[SentenceRecord]:
    """Yield one record per segment and speaker. <Sync> starts a segment; <Who> selects a speaker of the turn."""
    speakers_by_number = {
        str(number): names_by_id.get(speaker_id, speaker_id)
        for number, speaker_id in enumerate(turn.get("speaker", "").split(), start=1)
    }
    speaker_number = "1"
    start_times = [turn.get("startTime")]
    segments = [{speaker_number: turn.text or ""}]  # for each segment, the text by speaker number
    for element in turn:
        if element.tag == "Sync":
            start_times.append(element.get("time"))
            segments.append({})
        elif element.tag == "Who":
            speaker_number = element.get("nb", "1")
        is_unintelligible = element.tag == "Event" and element.get("desc", "").lower() in UNINTELLIGIBLE_EVENTS
        previous_text = segments[-1].get(speaker_number, "")
        segments[-1][speaker_number] = f"{previous_text} {'xxx' if is_unintelligible else ''} {element.tail or ''}"
    end_times = [*start_times[1:], turn.get("endTime")]
    for start, end, segment in zip(start_times, end_times, segments, strict=True):
        for speaker_number, text in segment.items():
            if text.strip():
                annotation = build_timed_annotation(start, end, speaker=speakers_by_number.get(speaker_number, ""))
                yield annotation, {"text": " ".join(text.split())}
