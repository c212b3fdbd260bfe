"""Read a language's `extra_text`, without closed items, withdrawn speech, drafts and held-out transcripts."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

import regex

from storian.config.sections import ExtraTextConfig, SourceConfig
from storian.corpus.discovery import (
    FileListing,
    is_media,
    list_applicable_metadata,
    list_corpus_files,
    list_directory,
    require_path,
)
from storian.corpus.manifest import Corpus, Exclusion, ExclusionReason
from storian.corpus.pairing import PairedRecording
from storian.corpus.speaker_labels import attribute_speakers
from storian.corpus.text_overlap import find_overlapping_lines
from storian.corpus.transcript_index import TranscriptIndex
from storian.corpus.utterance import Utterance
from storian.corpus.withdrawal import Withdrawal
from storian.errors import StorianError, UnreadableFileError, format_truncated_list
from storian.formats.draft_markers import build_draft_predicate
from storian.formats.readers.dictionary import Dictionary
from storian.formats.text_documents import PlainText, TextDocument, is_text_format, read_text_document
from storian.formats.tiers.selection import (
    find_matching_tiers,
    find_unread_tiers,
    get_annotations_with_speakers,
    select_tiers,
)
from storian.formats.transcript import NOT_ALIGNED_MESSAGE, Annotation, Tier, Transcript
from storian.text.markup import remove_markup
from storian.text.normalization import apply_replacements, normalize_text
from storian.utils.zip_paths import is_zip

MAX_TOTAL_CHARACTERS = 20_000_000  # about four times the length of a Bible translation
SENTENCE_END = regex.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
VERSE_NUMBER = regex.compile(r"^\s*\d+(?:[:.]\d+)*[.)]?\s")
FORMAT_HINT = "Save it as plain text (.txt), LIFT, Toolbox or a transcript"
# A source that these leave empty is no error: the config asks for it, or the text is another split's.
INTENDED_REASONS = {
    ExclusionReason.EXCLUDED_BY_CONFIG,
    ExclusionReason.SPEAKER_WITHDRAWN,
    ExclusionReason.TEXT_HELD_OUT,
}


@dataclass(frozen=True)
class TextSource:
    """The text of one entry of `extra_text`. The field names are the keys of its JSON form."""

    path: str  # as the config has it
    lines: list[str]  # normalised sentences and words
    removed_count: int  # of lines that overlapped a validation or test transcript


def list_extra_files(entry: ExtraTextConfig) -> FileListing:
    """List the documents of `entry`, with the metadata and the recordings that decide whether they may be used."""
    path = require_path(entry.path)
    if path.is_dir() or is_zip(path):
        return list_corpus_files([entry.path])
    if not is_text_format(path):
        raise StorianError(f"'{entry.path}' is not in a format that Storian reads. {FORMAT_HINT}.")
    media_files = sorted(file for file in list_directory(path.parent) if is_media(file) and file.is_file())
    listing = list_applicable_metadata([path, *media_files])
    listing.document_files.append(path)
    listing.media_files.extend(media_files)
    return listing


def read_extra_text(
    entries: list[ExtraTextConfig], source: SourceConfig, corpus: Corpus
) -> tuple[list[TextSource], list[Exclusion]]:
    """Return the text of each of `entries`, and what is left out. `corpus` is `source` after its split.

    Raise StorianError if an entry has no usable text, or if the tier to read is ambiguous.
    """
    listings = list(map(list_extra_files, entries))
    # The corpus's files are evidence of who speaks in a recording, and of the conditions that apply to it.
    index = TranscriptIndex(source, listing=_merge_listings([list_corpus_files(source.path, source.audio), *listings]))
    text_sources, exclusions, character_count = [], list[Exclusion](), 0
    for entry, listing in zip(entries, listings, strict=True):
        reader = _EntryReader(entry, index, corpus)
        text_sources.append(reader.read_entry(listing))
        exclusions += dict.fromkeys(reader.exclusions)
        if (character_count := character_count + sum(map(len, text_sources[-1].lines))) > MAX_TOTAL_CHARACTERS:
            raise StorianError(
                f"these files hold more than {MAX_TOTAL_CHARACTERS:,} characters. "
                "Keep the texts that most resemble the speech."
            )
    return text_sources, exclusions


def _merge_listings(listings: list[FileListing]) -> FileListing:
    merged = FileListing(
        sorted({path for listing in listings for path in listing.media_files}),
        sorted({path for listing in listings for path in listing.metadata_files}),
        sorted({path for listing in listings for path in listing.document_files}),
    )
    merged.symlinks.file_links.update(*(listing.symlinks.file_links for listing in listings))
    return merged


class _EntryReader:
    def __init__(self, entry: ExtraTextConfig, index: TranscriptIndex, corpus: Corpus) -> None:
        self._entry, self._index, self._source, self._corpus = entry, index, index.source, corpus
        self._root = require_path(entry.path)
        self._held_out_texts = corpus.get_held_out_texts()
        self._utterances_by_recording: dict[Path, list[Utterance]] = defaultdict(list)
        for utterance in corpus.utterances:
            self._utterances_by_recording[Path(utterance.path)].append(utterance)
        self._line_counts = Counter[tuple[Path, ExclusionReason]]()  # of the lines that are left out
        self._withdrawal: Withdrawal | None = None
        self.exclusions: list[Exclusion] = []

    def read_entry(self, listing: FileListing) -> TextSource:
        for path, error_message in listing.damaged_zips.items():
            self._exclude(path, ExclusionReason.ZIP_UNREADABLE, error_message)
        documents = self._read_documents(listing.document_files)
        sentences = [
            (path, sentence)
            for path, line in self._iter_lines(documents)
            for sentence in self._split_sentences(path, line)
        ]
        overlap_indices = find_overlapping_lines([sentence for _, sentence in sentences], self._held_out_texts)
        self._line_counts.update((sentences[index][0], ExclusionReason.TEXT_HELD_OUT) for index in overlap_indices)
        lines = [sentence for index, (_, sentence) in enumerate(sentences) if index not in overlap_indices]
        removed_count = 0
        for (path, reason), count in sorted(self._line_counts.items()):
            self._exclude(path, reason, f"{count} line{'s' * (count > 1)}")
            removed_count += count if reason is ExclusionReason.TEXT_HELD_OUT else 0
        if not lines and not any(exclusion.reason in INTENDED_REASONS for exclusion in self.exclusions):
            reasons = format_truncated_list(
                (f"{exclusion.what}: {exclusion.reason} ({exclusion.detail})" for exclusion in self.exclusions), 3
            )
            raise StorianError(f"'{self._entry.path}' has no usable text. {reasons or 'Add text, or remove it'}.")
        return TextSource(self._entry.path, lines, removed_count)

    def _get_name(self, path: Path) -> str:
        return (Path(self._entry.path) / path.relative_to(self._root)).as_posix()

    def _exclude(self, path: Path, reason: ExclusionReason, detail: str) -> None:
        self.exclusions.append(Exclusion(self._get_name(path), reason, detail))

    def _admit(self, path: Path) -> bool:
        """Return whether the config and the access conditions allow `path`. If not, record the exclusion."""
        if exclusion := self._index.source_filter.check_file(path):
            self.exclusions.append(exclusion)
        return exclusion is None

    def _read_documents(self, paths: list[Path]) -> dict[Path, TextDocument]:
        documents = {}
        for path in filter(self._admit, paths):
            try:
                if is_text_format(path):
                    patterns = self._entry.tier or self._source.tier
                    documents[path] = read_text_document(path, self._source.encoding, patterns)
                else:
                    self._exclude(path, ExclusionReason.UNSUPPORTED_FORMAT, FORMAT_HINT)
            except (UnreadableFileError, OSError) as error:
                self._exclude(path, ExclusionReason.TEXT_UNREADABLE, str(error))
        return documents

    def _iter_lines(self, documents: dict[Path, TextDocument]) -> Iterator[tuple[Path, str]]:
        """Yield each line that may be used, without its speaker labels, with its file."""
        transcripts = {path: self._convert_to_transcript(path, document) for path, document in documents.items()}
        pairs = self._index.pair_transcripts(
            {path: transcripts[path] for path, document in documents.items() if not isinstance(document, Dictionary)}
        )
        if self._source.without_speakers:
            self._withdrawal = self._index.find_withdrawal(transcripts, self._corpus.stats.withdrawn_names)
        # The text of a closed recording must not influence tier selection, nor be quoted in an error message.
        open_paths = [path for path in transcripts if not (pair := pairs.get(path)) or self._admit(pair[0])]
        selected = self._select_tiers(
            {path: transcripts[path] for path in open_paths if isinstance(documents[path], Transcript)}
        )
        for path in open_paths:
            for part_name, error_message in transcripts[path].skipped_parts.items():
                self._exclude(path, ExclusionReason.TEXT_UNREADABLE, f"{part_name}: {error_message}")
            for tier in selected.get(path, transcripts[path].tiers[:1]):
                for text in self._iter_tier_lines(path, transcripts[path], tier, pairs.get(path)):
                    yield path, text

    def _iter_tier_lines(
        self, path: Path, transcript: Transcript, tier: Tier, pair: PairedRecording | None
    ) -> Iterator[str]:
        annotations = get_annotations_with_speakers(tier, transcript)
        media_paths = {annotation.media_path for annotation in annotations} - {""}
        if not media_paths:
            annotations = sorted(annotations, key=lambda annotation: annotation.start)
        row_recordings = self._index.matcher.pair_rows(path, media_paths)
        closed_recordings = set(filterfalse(self._admit, sorted(set(row_recordings.values()))))
        is_draft = build_draft_predicate(path, tier, transcript)
        attributed_texts = attribute_speakers(annotations, "", self._source.letters, not media_paths)
        for annotation, (text, _, speakers) in zip(annotations, attributed_texts, strict=True):
            recording, offset = pair or (row_recordings.get(annotation.media_path), 0.0)
            if not text.strip() or recording in closed_recordings:
                continue
            if self._withdrawal and self._withdrawal.may_have_spoken(path, annotation, speakers, recording):
                self._line_counts[path, ExclusionReason.SPEAKER_WITHDRAWN] += 1
            elif is_draft(annotation):
                self._line_counts[path, ExclusionReason.UNCHECKED_DRAFT] += 1
            elif annotation.error_message not in ("", NOT_ALIGNED_MESSAGE):
                self._line_counts[path, ExclusionReason.ANNOTATION_UNREADABLE] += 1
            elif recording and self._is_held_out_speech(recording, offset, annotation, transcript):
                self._line_counts[path, ExclusionReason.TEXT_HELD_OUT] += 1
            else:
                yield text

    def _convert_to_transcript(self, path: Path, document: TextDocument) -> Transcript:
        if isinstance(document, Dictionary):
            return self._select_fields(path, document)
        return document.transcript if isinstance(document, PlainText) else document

    def _select_fields(self, path: Path, dictionary: Dictionary) -> Transcript:
        """The language's `tier` is for its transcripts, so only the entry's applies to a dictionary."""
        fields = [Tier(name, []) for name in dictionary.texts]
        names = {field.name for pattern in self._entry.tier for field in find_matching_tiers(fields, pattern)}
        if not names and self._entry.tier and path == self._root:
            raise StorianError(
                f"'{self._entry.path}' has no marker or writing system '{self._entry.tier[0]}'. "
                f"Set `tier` to some of: {', '.join(dictionary.texts)}."
            )
        names = names or dictionary.default_fields
        if unread_names := [name for name in dictionary.texts if name not in names]:
            self._exclude(path, ExclusionReason.TIER_NOT_SELECTED, ", ".join(unread_names))
        if affix_count := sum(dictionary.affix_counts[name] for name in names):
            self._line_counts[path, ExclusionReason.AFFIX] = affix_count
        texts = (text for name, field_texts in dictionary.texts.items() if name in names for text in field_texts)
        return Transcript.from_unaligned_records((Annotation(""), {"text": text}) for text in texts)

    def _select_tiers(self, transcripts: dict[Path, Transcript]) -> dict[Path, list[Tier]]:
        """Select by the entry's `tier`, else by those of the language's that occur in `transcripts`, else infer."""
        all_tiers = [tier for transcript in transcripts.values() for tier in transcript.tiers]
        patterns = self._entry.tier or [name for name in self._source.tier if find_matching_tiers(all_tiers, name)]
        try:
            selected = select_tiers({self._get_name(path): transcripts[path] for path in transcripts}, patterns)
        except StorianError as error:
            raise StorianError(f"{error}\nWrite this entry as {{path: {self._entry.path}, tier: NAME}}.") from None
        for path, transcript in transcripts.items():
            if tiers := selected[self._get_name(path)]:
                for name, detail in find_unread_tiers(transcript, tiers).items():
                    self._exclude(path, ExclusionReason.TIER_NOT_SELECTED, f"{name}: {detail}")
            else:
                tier_names = format_truncated_list(tier.name for tier in transcript.tiers)
                self._exclude(path, ExclusionReason.NO_TRANSCRIPTION_TIER, f"its tiers: {tier_names or 'none'}")
        return {path: selected[self._get_name(path)] for path in transcripts}

    def _is_held_out_speech(
        self, recording: Path, offset: float, annotation: Annotation, transcript: Transcript
    ) -> bool:
        """Return whether `annotation` transcribes validation or test audio, in whatever words or spelling."""
        copies = {recording, *self._index.recordings.get_copies(recording)}
        utterances = [utterance for copy in copies for utterance in self._utterances_by_recording.get(copy, [])]
        if transcript.is_unaligned or annotation.error_message or annotation.end is None:
            return bool(utterances) and all(utterance.split != "train" for utterance in utterances)
        midpoint = (annotation.start + annotation.end) / 2 + offset
        return any(
            utterance.start < midpoint < utterance.end
            or annotation.start < (utterance.start + utterance.end) / 2 - offset < annotation.end
            for utterance in utterances
            if utterance.split != "train"
        )

    def _split_sentences(self, path: Path, line: str) -> list[str]:
        """Return the sentences of `line`, normalised as transcripts are, or none if the line is a held-out text."""
        unnumbered_line = VERSE_NUMBER.sub("", line)
        labels = {text: self._convert_to_label(text) for text in {line, unnumbered_line}}
        if self._held_out_texts.intersection(labels.values()):
            self._line_counts[path, ExclusionReason.TEXT_HELD_OUT] += 1
            return []
        sentences = (labels.get(text) or self._convert_to_label(text) for text in SENTENCE_END.split(unnumbered_line))
        return list(filter(None, sentences))

    def _convert_to_label(self, text: str) -> str:
        source = self._source
        return normalize_text(remove_markup(apply_replacements(text, source.replace), source.letters), source)
