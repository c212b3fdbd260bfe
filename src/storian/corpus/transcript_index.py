"""Read a corpus's transcripts, pair them with their recordings, and select their transcription tiers."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from storian.audio.durations import DurationCache
from storian.config.sections import SourceConfig
from storian.corpus.archive.metadata_index import MetadataIndex
from storian.corpus.candidates import TierContext, UtteranceCandidate, build_candidates
from storian.corpus.discovery import (
    FileListing,
    get_common_directory,
    is_media,
    list_corpus_files,
    list_neighbors,
    require_path,
)
from storian.corpus.filters import SourceFilter
from storian.corpus.manifest import Exclusion, ExclusionReason
from storian.corpus.pairing import PairedRecording, RecordingMatcher
from storian.corpus.recordings import RecordingIndex
from storian.corpus.withdrawal import SpeakerEvidence, Withdrawal
from storian.errors import UnreadableFileError, format_truncated_list
from storian.formats.draft_markers import build_draft_predicate, format_review_instructions
from storian.formats.readers.common_voice import find_non_test_lists
from storian.formats.registry import READERS, get_format_suffix, read_aligned_transcript
from storian.formats.tiers.selection import find_unread_tiers, get_annotations_with_speakers, select_tiers
from storian.formats.transcript import Tier, Transcript


class TranscriptIndex:
    """The files of one source. Its methods append to `exclusions`, which may therefore hold repeats."""

    def __init__(
        self,
        source: SourceConfig,
        test_only: bool = False,
        include_drafts: bool = False,
        listing: FileListing | None = None,
    ) -> None:
        """`listing` replaces the files that `source` names."""
        self.source, self.test_only, self.include_drafts = source, test_only, include_drafts
        self.listing = listing = listing or list_corpus_files(source.path, source.audio)
        self.metadata = MetadataIndex(listing.metadata_files, listing.symlinks)
        self.recordings = RecordingIndex(listing.media_files, DurationCache())
        self._audio_roots = list(map(require_path, source.audio))
        self.matcher = RecordingMatcher(self.recordings, self.metadata, listing.document_files, self._audio_roots)
        non_media_files = [*listing.document_files, *listing.damaged_zips]
        files = [*listing.media_files, *non_media_files]
        self._root = get_common_directory(non_media_files if source.audio else files)
        self.source_filter = SourceFilter(source, self.metadata, files, get_common_directory(files))
        self.exclusions: list[Exclusion] = []
        for path, error_message in listing.damaged_zips.items():
            self.exclude(path, ExclusionReason.ZIP_UNREADABLE, error_message)
        # `collect_candidates` sets these two.
        self.untimed_names: set[str] = set()
        self.withdrawal: Withdrawal | None = None

    def get_name(self, path: Path) -> str:
        """Return `path` as messages show it: relative to the corpus's root, or else its last two components."""
        return (path.relative_to(self._root) if self._root in path.parents else Path(*path.parts[-2:])).as_posix()

    def exclude(self, path: Path, reason: ExclusionReason, detail: str = "") -> None:
        self.exclusions.append(Exclusion(self.get_name(path), reason, detail))

    def admit(self, path: Path) -> bool:
        """Return whether the config and the access conditions allow `path`. If not, record the exclusion."""
        if exclusion := self.source_filter.check_file(path):
            self.exclusions.append(exclusion)
        return exclusion is None

    def read_transcripts(self) -> dict[Path, Transcript]:
        """Parse the admitted documents, and record an exclusion for each other one."""
        non_test_lists = find_non_test_lists(self.listing.document_files) if self.test_only else set()
        transcripts = {}
        for path in filter(self.admit, self.listing.document_files):
            try:
                if path in non_test_lists:
                    self.exclude(path, ExclusionReason.NON_TEST_LIST)
                elif suffix := get_format_suffix(path):
                    transcripts[path] = read_aligned_transcript(path, suffix, self.source.encoding)
                    for part_name, error_message in transcripts[path].skipped_parts.items():
                        location = f"{self.get_name(path)} {part_name}"
                        self.exclusions.append(
                            Exclusion(location, ExclusionReason.TRANSCRIPT_UNREADABLE, error_message)
                        )
                else:
                    self.exclude(path, ExclusionReason.UNSUPPORTED_FORMAT)
            except (UnreadableFileError, OSError) as error:
                self.exclude(path, ExclusionReason.TRANSCRIPT_UNREADABLE, str(error))
        return transcripts

    def pair_transcripts(self, transcripts: dict[Path, Transcript]) -> dict[Path, PairedRecording | None]:
        """Return the recording of each transcript, except lists, whose rows name their own."""
        return self.matcher.pair_transcripts(transcripts)

    def collect_candidates(self) -> dict[Path, list[UtteranceCandidate]]:
        """Return the candidates of each admitted recording, from the selected tiers of all its transcripts."""
        transcripts = self.read_transcripts()
        pairs = self.pair_transcripts(transcripts)
        if self.source.without_speakers:
            self.withdrawal = self.find_withdrawal(transcripts, [])
        # The text of a closed recording must not influence tier selection, nor be quoted in an error message.
        for path, pair in pairs.items():
            if pair and not self.admit(pair[0]):
                del transcripts[path]
        for path, transcript in list(transcripts.items()):
            if transcript.is_untimed and not pairs[path]:
                self.exclude(path, ExclusionReason.UNTIMED_TEXT_WITHOUT_CLIP)
                del transcripts[path]
        transcripts_by_name = {self.get_name(path): transcript for path, transcript in transcripts.items()}
        tiers_by_name = select_tiers(transcripts_by_name, self.source.tier)
        candidates: dict[Path, list[UtteranceCandidate]] = defaultdict(list)
        for path, transcript in transcripts.items():
            tiers = tiers_by_name[self.get_name(path)]
            if not any(tier.annotations for tier in tiers):
                tier_names = format_truncated_list(tier.name for tier in transcript.tiers)
                self.exclude(path, ExclusionReason.NO_TRANSCRIPTION_TIER, f"its tiers: {tier_names or 'none'}")
            elif path in pairs and pairs[path] is None:
                self.exclude(path, ExclusionReason.RECORDING_NOT_FOUND, _describe_missing_recording(transcript))
            else:
                for recording, candidate in self._iter_candidates(path, transcript, tiers, pairs.get(path)):
                    candidates[recording].append(candidate)
        return {recording: group for recording, group in candidates.items() if self.admit(recording)}

    def find_withdrawal(self, transcripts: dict[Path, Transcript], inherited_names: list[list[str]]) -> Withdrawal:
        """Locate the speech of `without_speakers` and of `inherited_names`. `transcripts` are those already read.

        Transcripts that are closed, excluded, or only beside a recording are searched too, for their speakers alone.
        """
        neighbors = list_neighbors(self.listing)
        transcripts, unreadable_paths = dict(transcripts), []
        for path in [*self.listing.document_files, *neighbors]:
            if path not in transcripts and (suffix := get_format_suffix(path)):
                try:
                    transcripts[path] = read_aligned_transcript(path, suffix, self.source.encoding)
                except (UnreadableFileError, OSError):
                    unreadable_paths.append(path)
        media_files = [*self.listing.media_files, *filter(is_media, neighbors)]
        recordings = RecordingIndex(media_files, self.recordings.durations)
        matcher = RecordingMatcher(recordings, self.metadata, self.listing.document_files, self._audio_roots)
        evidence = SpeakerEvidence(transcripts, unreadable_paths, recordings, matcher, self.metadata)
        return Withdrawal(self.source.without_speakers, inherited_names, evidence)

    def _iter_candidates(
        self, path: Path, transcript: Transcript, tiers: list[Tier], pair: PairedRecording | None
    ) -> Iterator[tuple[Path, UtteranceCandidate]]:
        for tier_name, detail in find_unread_tiers(transcript, tiers).items():
            location = f"{self.get_name(path)} tier {tier_name}"
            self.exclusions.append(Exclusion(location, ExclusionReason.TIER_NOT_SELECTED, detail))
        if transcript.is_untimed:
            self.untimed_names.add(self.get_name(path))
        for tier in tiers:
            for recording, candidate in self._build_tier_candidates(path, transcript, tier, pair):
                if self.source_filter.is_language_unstated(path, recording):
                    self.exclude(path, ExclusionReason.LANGUAGE_UNSTATED)
                else:
                    yield recording, candidate

    def _build_tier_candidates(
        self, path: Path, transcript: Transcript, tier: Tier, pair: PairedRecording | None
    ) -> Iterator[tuple[Path, UtteranceCandidate]]:
        annotations = get_annotations_with_speakers(tier, transcript)
        is_draft = build_draft_predicate(path, tier, transcript)
        if not self.include_drafts:
            checked_annotations = [annotation for annotation in annotations if not is_draft(annotation)]
            if draft_count := len(annotations) - len(checked_annotations):
                detail = f"{draft_count} lines; {format_review_instructions(path)}"
                self.exclude(path, ExclusionReason.UNCHECKED_DRAFT, detail)
            annotations = checked_annotations
        speakers = {speaker for item in self.metadata.get_ownership(path).owners for speaker in item.speakers}
        media_paths = {annotation.media_path for annotation in annotations if annotation.media_path}
        context = TierContext(
            transcript_name=self.get_name(path),
            tier_name=tier.name,
            format_rank=list(READERS).index(get_format_suffix(path) or ""),
            paired_recording=pair,
            recordings_by_media_path=self.matcher.pair_rows(path, media_paths),
            sole_speaker=speakers.pop() if len(speakers) == 1 else "",
            is_draft=is_draft if self.include_drafts else None,
        )
        return build_candidates(annotations, context, self.source, self.exclusions)


def _describe_missing_recording(transcript: Transcript) -> str:
    if not transcript.media_links:
        return "put it beside the transcript under the same name, or list its directory under `audio`"
    names = format_truncated_list(dict.fromkeys(PureWindowsPath(link.path).name for link in transcript.media_links))
    return f"it links to {names}; put that beside it, list its directory under `audio`, or correct the link"
