"""Convert a tier's annotations to utterance candidates: locate each in its recording, and normalize its text."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import regex

from storian.config.sections import SourceConfig
from storian.corpus.manifest import Exclusion, ExclusionReason
from storian.corpus.pairing import PairedRecording
from storian.corpus.speaker_labels import attribute_speakers
from storian.corpus.utterance import LabelSource
from storian.formats.transcript import Annotation
from storian.text.japanese import get_unreadable_reason
from storian.text.markup import find_placeholder_labels, has_unintelligible_speech, remove_markup
from storian.text.normalization import apply_replacements, normalize_text

MAX_LETTERS_PER_SECOND = 30  # fast speech peaks near 25
LETTER_ALLOWANCE = 10  # for a short span with tight boundaries
# Modifier letters, combining marks, tone digits and a letter after a tie bar add no segment to a word.
SEGMENT_LETTER = regex.compile(r"(?<![\u035c\u0361])[\p{Lu}\p{Ll}\p{Lo}\p{Co}]")
SYLLABLE_CHARACTER = re.compile("[\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff]")  # Han and Hangul count twice


@dataclass(eq=False, slots=True)
class UtteranceCandidate:
    """An annotation that may become an utterance. If it is excluded, its span still counts as occupied."""

    location: str  # the transcript, and the row or the start time, for messages
    transcript_name: str
    tier_name: str
    format_rank: int  # of the transcript's format; lower is more trusted
    start: float
    end: float  # infinite if the annotation extends to the end of the recording
    speaker: str
    speakers: tuple[str, ...]  # everyone who may speak in it
    text: str
    raw_text: str  # without markup, but not normalized
    predefined_split: str
    label_source: LabelSource
    exclusion_reason: ExclusionReason | None = None
    exclusion_detail: str = ""
    is_speech: bool = True
    is_duplicate: bool = False
    gap_seconds: float = 0.0

    def exclude(self, reason: ExclusionReason, detail: str = "") -> None:
        self.exclusion_reason, self.exclusion_detail = reason, detail


@dataclass(frozen=True)
class TierContext:
    """The properties that all annotations of one tier share."""

    transcript_name: str
    tier_name: str
    format_rank: int
    paired_recording: PairedRecording | None  # None for a list, whose rows name their own recordings
    recordings_by_media_path: dict[str, Path]  # for a list
    sole_speaker: str  # the only speaker in the item's metadata, or ""
    is_draft: Callable[[Annotation], bool] | None  # None if the drafts have been removed


def build_candidates(
    annotations: list[Annotation], context: TierContext, source: SourceConfig, exclusions: list[Exclusion]
) -> Iterator[tuple[Path, UtteranceCandidate]]:
    """Yield each candidate with its recording. Append to `exclusions` for an annotation that cannot be located."""
    paired_recording = context.paired_recording
    if paired_recording:
        annotations = sorted(annotations, key=lambda annotation: annotation.start)
    attributed_texts = attribute_speakers(annotations, context.sole_speaker, source.letters, bool(paired_recording))
    placeholders = find_placeholder_labels([annotation.text for annotation in annotations])
    for annotation, (text, speaker, speakers) in zip(annotations, attributed_texts, strict=True):
        position = f"line {annotation.row_number}" if annotation.row_number else f"at {annotation.start:.2f} s"
        location = f"{context.transcript_name} {position}"
        recording, offset = paired_recording or (context.recordings_by_media_path.get(annotation.media_path), 0.0)
        start = round(annotation.start + offset, 3)
        end = math.inf if annotation.end is None else round(annotation.end + offset, 3)
        if annotation.error_message:
            exclusions.append(Exclusion(location, ExclusionReason.ANNOTATION_UNREADABLE, annotation.error_message))
        elif not recording:
            exclusions.append(Exclusion(location, ExclusionReason.RECORDING_NOT_FOUND, annotation.media_path))
        elif not 0 <= start < end:
            exclusions.append(Exclusion(location, ExclusionReason.INVALID_SPAN))
        else:
            marked_up_text = apply_replacements(text, source.replace)
            raw_text = remove_markup(marked_up_text, source.letters)
            if raw_text.strip(" .") in placeholders:
                raw_text = ""
            is_draft = context.is_draft is not None and context.is_draft(annotation)
            candidate = UtteranceCandidate(
                location=location,
                transcript_name=context.transcript_name,
                tier_name=context.tier_name,
                format_rank=context.format_rank,
                start=start,
                end=end,
                speaker=speaker,
                speakers=speakers,
                text=normalize_text(raw_text, source),
                raw_text=raw_text,
                predefined_split=annotation.predefined_split,
                label_source=LabelSource.MODEL if is_draft else LabelSource.HUMAN,
            )
            _exclude_if_invalid_label(candidate, marked_up_text, source)
            yield recording, candidate


def _exclude_if_invalid_label(candidate: UtteranceCandidate, marked_up_text: str, source: SourceConfig) -> None:
    if has_unintelligible_speech(marked_up_text, source.letters):
        candidate.exclude(ExclusionReason.UNINTELLIGIBLE_SPEECH)
    elif not candidate.text:
        candidate.exclude(ExclusionReason.EMPTY_TEXT)
        candidate.is_speech = False
    elif description := describe_impossible_rate(candidate.text, candidate.end - candidate.start):
        candidate.exclude(ExclusionReason.IMPOSSIBLE_SPEECH_RATE, description)
    elif source.normaliser == "hiragana" and (reason := get_unreadable_reason(candidate.raw_text)):
        candidate.exclude(ExclusionReason(reason))


def describe_impossible_rate(text: str, duration_seconds: float) -> str:
    """Return a description of the speech rate if nobody could say `text` in `duration_seconds`, else ""."""
    max_letters = MAX_LETTERS_PER_SECOND * duration_seconds + LETTER_ALLOWANCE
    max_letters -= len(SYLLABLE_CHARACTER.findall(text))
    if len(text) <= max_letters or (letter_count := len(SEGMENT_LETTER.findall(text))) <= max_letters:
        return ""
    return f"{letter_count} letters in {duration_seconds:.2f} s; correct its times or its text"
