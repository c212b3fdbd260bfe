"""The data model that every reader returns: all tiers of one file, before tier selection and text normalization."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

NOT_ALIGNED_MESSAGE = "it is not time-aligned with the recording"
NOMINAL_CHARACTERS_PER_SECOND = 12


@dataclass(frozen=True, slots=True)
class Annotation:
    """A text and its time span in seconds."""

    text: str
    start: float = 0.0
    end: float | None = None  # None means the end of the recording
    speaker: str = ""
    media_path: str = ""  # set if each annotation of the file names its own recording
    predefined_split: str = ""  # the split to which the source corpus assigns the annotation
    error_message: str = ""  # set if the reader could not parse the annotation
    row_number: int = 0  # the 1-based line in a text file, or 0 if the format has no rows

    def copy_with(self, text: str, speaker: str) -> "Annotation":
        """Return a copy with `text` and `speaker`, at half the cost of `dataclasses.replace`."""
        return Annotation(
            text,
            self.start,
            self.end,
            speaker,
            self.media_path,
            self.predefined_split,
            self.error_message,
            self.row_number,
        )


@dataclass
class Tier:
    """A named layer of annotations: an ELAN or Praat tier, a table column, or a field of an interlinear text."""

    name: str
    annotations: list[Annotation]
    type: str = ""  # ELAN's linguistic type, or the format's equivalent
    parent: str = ""  # the name of the parent tier
    speaker: str = ""
    has_joined_words: bool = False  # the reader concatenated word annotations into their enclosing annotations


@dataclass(frozen=True)
class MediaLink:
    """A transcript's reference to its recording."""

    path: str
    offset: float = 0.0  # the position in the recording, in seconds, of the transcript's time 0


SentenceRecord = tuple[Annotation, dict[str, str]]  # an annotation without text, and the text of each field by name


@dataclass
class Transcript:
    tiers: list[Tier]
    media_links: list[MediaLink] = field(default_factory=list)
    skipped_parts: dict[str, str] = field(default_factory=dict)  # the error message for each unreadable worksheet
    is_untimed: bool = False  # plain text without times, which can only be paired with a clip of the same name
    speaker_aliases: list[tuple[str, ...]] = field(default_factory=list)  # groups of names that denote one person
    is_unaligned: bool = False  # no sentence has times in the file, so its annotations have nominal ones

    @classmethod
    def from_records(cls, records: Iterable[SentenceRecord], media_path: str = "") -> Self:
        """Build a transcript with one tier per field, for formats that store a sentence's fields together.

        `media_path` is the recording that the file's header names.
        """
        records = [
            (annotation, texts) for annotation, texts in records if any(texts.values()) or not annotation.error_message
        ]
        if records and all(annotation.error_message == NOT_ALIGNED_MESSAGE for annotation, _ in records):
            return cls.from_unaligned_records(records, media_path)
        media_paths = {annotation.media_path for annotation, _ in records if not annotation.error_message} - {""}
        if len(media_paths) == 1:
            # A single recording becomes the file's media link, since links have more fallbacks during pairing.
            media_path = media_paths.pop()
            records = [(replace(annotation, media_path=""), texts) for annotation, texts in records]
        tiers = [
            Tier(
                field_name,
                [
                    replace(annotation, text=texts.get(field_name, ""))
                    for annotation, texts in records
                    if texts.get(field_name) or not annotation.error_message
                ],
            )
            for field_name in dict.fromkeys(field_name for _, texts in records for field_name in texts)
        ]
        return cls(tiers, [MediaLink(media_path)] if media_path else [])

    @classmethod
    def from_unaligned_records(cls, records: Iterable[SentenceRecord], media_path: str = "") -> Self:
        """Give the sentences consecutive nominal times, by which tier selection compares their fields."""
        timed_records, start = [], 0.0
        for annotation, texts in records:
            end = start + 1 + max(map(len, texts.values()), default=0) / NOMINAL_CHARACTERS_PER_SECOND
            timed_records.append((replace(annotation, start=start, end=end, error_message=""), texts))
            start = end
        return replace(cls.from_records(timed_records, media_path), is_unaligned=True)


def number_duplicate_names(tiers: list[Tier]) -> list[Tier]:
    """Return `tiers` with #1, #2 and so on appended to repeated names, so that the key `tier` can select each."""
    total_counts = Counter(tier.name.lower() for tier in tiers)
    running_counts, numbered_tiers = Counter[str](), []
    for tier in tiers:
        key = tier.name.lower()
        running_counts[key] += 1
        is_duplicate = total_counts[key] > 1
        numbered_tiers.append(replace(tier, name=f"{tier.name}#{running_counts[key]}") if is_duplicate else tier)
    return numbered_tiers
