"""Pair each transcript with its recording."""

import math
import os
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path

from storian.corpus.archive.item import COPY_SUFFIX, ArchiveItem, fold_file_name, get_part_key
from storian.corpus.archive.metadata_index import MetadataIndex
from storian.corpus.discovery import is_video
from storian.corpus.pairing_heuristics import (
    GENERIC_STEM,
    RECORDER_NAME,
    VERSION_SUFFIX,
    DirectoryLayout,
    are_in_same_series,
)
from storian.corpus.recordings import RecordingIndex, get_format_rank, strip_media_extension
from storian.formats.draft_markers import has_draft_name
from storian.formats.media_types import AUDIO_SUFFIXES
from storian.formats.transcript import MediaLink, Transcript

PairedRecording = tuple[Path, float]  # a recording, and the offset in seconds to add to the transcript's times
MAX_OVERRUN_SECONDS = 0.5  # a transcript that ends this far past a recording still fits it


class RecordingMatcher:
    def __init__(
        self, recordings: RecordingIndex, metadata: MetadataIndex, document_files: list[Path], audio_roots: list[Path]
    ) -> None:
        """`audio_roots` are the paths under the config key `audio`."""
        self._recordings, self._metadata = recordings, metadata
        self._document_files, self._audio_roots = document_files, audio_roots
        self._get_files_by_ancestor = cache(self._group_files_by_ancestor)
        self._resolve_directory = cache(lambda directory, link: fold_file_name(os.path.normpath(directory / link)))

    def pair_transcripts(self, transcripts: dict[Path, Transcript]) -> dict[Path, PairedRecording | None]:
        """Return the recording of each transcript, except lists, whose rows name their own."""
        pairs = {
            path: self._pair_transcript(path, transcript)
            for path, transcript in transcripts.items()
            if not any(annotation.media_path for tier in transcript.tiers for annotation in tier.annotations)
        }
        paths_by_item, paths_by_directory = defaultdict(list), defaultdict(list)
        for path in pairs:
            if not transcripts[path].is_untimed:
                paths_by_directory[path.parent].append(path)
                if (item := self._metadata.get_item(path)) and not item.is_collection:
                    paths_by_item[item].append(path)
        for directory, paths in paths_by_directory.items():
            has_evidence = any(
                pairs[path] or transcripts[path].media_links or self._metadata.get_item(path) for path in paths
            )
            if not has_evidence and (recording := self._find_session_recording(directory, paths)):
                pairs |= dict.fromkeys(paths, (recording, 0.0))
        for item, paths in paths_by_item.items():
            if not any(map(pairs.get, paths)) and (recording := self._find_sole_recording(item, paths)):
                for path in paths:
                    if not self._links_to_other_recording(path, transcripts[path].media_links, recording):
                        pairs[path] = _add_offset(recording, transcripts[path].media_links)
        return pairs

    def pair_rows(self, list_path: Path, media_paths: set[str]) -> dict[str, Path]:
        """Return the recording for each of a list's `media_paths`. A missing bo/001.wav is not ana/001.wav."""
        directory_names = {media_path: _get_link_directory_name(media_path) for media_path in media_paths}
        all_directory_names, list_directory = set(directory_names.values()), list_path.parent
        recordings = {}
        for media_path, directory_name in directory_names.items():
            if files := self._find_by_path(list_directory, media_path):
                recordings[media_path] = self._select_copy(files, media_path)
            elif files := self._find_by_name(list_path, media_path, is_list=True):
                actual_name = fold_file_name(files[0].parts[-2])
                if actual_name == directory_name or not directory_name or actual_name not in all_directory_names:
                    recordings[media_path] = self._select_copy(files, media_path)
        return recordings

    def find_linked_recordings(self, transcript_path: Path, links: list[MediaLink]) -> list[tuple[Path, MediaLink]]:
        """Return each of `links` that names a recording, with that recording."""
        files_by_link = {link: self._find_by_path(transcript_path.parent, link.path) for link in links}
        # ELAN gives each medium a relative and an absolute link. If either resolves, no search is needed.
        resolved_stems = {_get_link_stem(link.path) for link, files in files_by_link.items() if files}
        for link in links:
            if _get_link_stem(link.path) not in resolved_stems:
                files_by_link[link] = self._find_by_name(transcript_path, link.path)
        return [(self._select_copy(files, link.path), link) for link, files in files_by_link.items() if files]

    def _pair_transcript(self, path: Path, transcript: Transcript) -> PairedRecording | None:
        """Pair by the transcript's media links, then by the metadata's `annotationOf`, then by its file name."""
        links = transcript.media_links
        if linked := self.find_linked_recordings(path, links):
            # Each linked medium has its own offset, so a link to the exact file outranks a link to its copy.
            recording, link = min(
                linked, key=lambda pair: (get_format_rank(pair[0]), not _has_same_file_name(pair[1].path, pair[0]))
            )
            return self._select_by_duration(recording, link.path, transcript, link.offset), link.offset
        item, base_name = self._metadata.get_item(path), _get_base_name(path)
        annotated_names = item.annotated_recordings.get(get_part_key(path.name), []) if item else []
        for name in annotated_names or [base_name]:
            if files := self._find_by_path(path.parent, name) or self._find_by_name(path, name):
                recording = self._select_by_duration(self._select_copy(files, name), name, transcript)
                if annotated_names or not self._links_to_other_recording(path, links, recording):
                    return _add_offset(recording, links)
        if not (annotated_names or links or transcript.is_untimed):
            name = VERSION_SUFFIX.sub("", fold_file_name(base_name))
            if files := self._find_by_path(path.parent, name):
                return self._select_by_duration(self._select_copy(files, name), name, transcript), 0.0
        return None

    def _links_to_other_recording(self, transcript_path: Path, links: list[MediaLink], recording: Path) -> bool:
        """Return whether a link to an absent file names another recording, and not a former name of `recording`."""
        item, stem = self._metadata.get_item(transcript_path), get_part_key(recording.name)
        linked_stems = {_get_link_stem(link.path) for link in links}
        if stem in linked_stems:
            return False
        if item and linked_stems & _get_listed_media_stems(item):
            return True
        if item and not item.is_collection and not self._metadata.get_item_in_name(recording.name):
            return False
        return any(are_in_same_series(linked_stem, stem) for linked_stem in linked_stems)

    def _find_sole_recording(self, item: ArchiveItem, transcript_paths: list[Path]) -> Path | None:
        """Return the item's only recording, unless the metadata or the transcripts' names imply that it has others."""
        recordings, listed_stems = self._recordings_by_item.get(item, []), _get_listed_media_stems(item)
        if len(recordings) != 1 or len(listed_stems) > 1:
            return None
        recording_stem = get_part_key(recordings[0].name)
        transcript_stems = {COPY_SUFFIX.sub("", fold_file_name(_get_base_name(path))) for path in transcript_paths}
        annotated_stems = {
            get_part_key(name)
            for path in transcript_paths
            for name in item.annotated_recordings.get(get_part_key(path.name), [])
        }
        if (len(transcript_stems) > 1 and not listed_stems) or annotated_stems - {recording_stem}:
            return None
        all_stems = transcript_stems | {recording_stem}
        is_series = any(are_in_same_series(first, second) for first in transcript_stems for second in all_stems)
        return None if is_series else recordings[0]

    def _find_session_recording(self, directory: Path, transcript_paths: list[Path]) -> Path | None:
        """Return the only recording of a directory whose name identifies its files, as in story/transcript.txt."""
        files_by_stem = self._recordings.by_directory.get(fold_file_name(str(directory)), {})
        transcript_stems = {fold_file_name(_get_base_name(path)) for path in transcript_paths}
        if len(files_by_stem) != 1 or len(transcript_stems) != 1:
            return None
        recording_stem, files = next(iter(files_by_stem.items()))
        transcript_stem = transcript_stems.pop()
        has_generic_stem = any(map(GENERIC_STEM.fullmatch, (recording_stem, transcript_stem)))
        is_session = has_generic_stem or transcript_stem == fold_file_name(directory.name)
        return files[0] if is_session and len(self._recordings.group_copies(files)) == 1 else None

    @cached_property
    def _recordings_by_item(self) -> dict[ArchiveItem | None, list[Path]]:
        recordings_by_item = defaultdict(list)
        for recording in self._recordings.list_distinct():
            recordings_by_item[self._metadata.get_item(recording)].append(recording)
        return recordings_by_item

    @cached_property
    def _document_stem_paths(self) -> set[Path]:
        return {path.with_suffix("") for path in self._document_files}

    @cached_property
    def _layout(self) -> DirectoryLayout:
        # The index's keys are folded, so take each directory from its first file.
        first_groups = (next(iter(files_by_stem.values())) for files_by_stem in self._recordings.by_directory.values())
        return DirectoryLayout({files[0].parent for files in first_groups}, self._audio_roots)

    def _find_by_path(self, directory: Path, link: str) -> list[Path]:
        """Return the media files at the path `link`, relative to `directory`, with any extension."""
        link_directory = link.replace("\\", "/").rpartition("/")[0] or "."
        files_by_stem = self._recordings.by_directory.get(self._resolve_directory(directory, link_directory), {})
        stem = _get_link_stem(link)
        if stem not in files_by_stem and self._metadata.items and self._metadata.get_item_in_name(f"{stem}."):
            # An archive's file name is unique, so " (1)" marks a second download and not another recording.
            stem = COPY_SUFFIX.sub("", stem)
            stem = next((name for name in (stem, f"{stem} (1)", f"{stem}(1)") if name in files_by_stem), stem)
        return files_by_stem.get(stem, [])

    def _find_by_name(self, transcript_path: Path, link: str, is_list: bool = False) -> list[Path]:
        """Return the nearest media files with the stem of `link` that the transcript may use, or none on a tie."""
        link_directory, file_name = _split_link(link)
        directory, stem = transcript_path.parent, _get_link_stem(link)
        files = self._recordings.by_stem.get(stem, [])
        if len(files) > 1:
            files_by_ancestor = self._get_files_by_ancestor(stem)
            groups = [files_by_ancestor.get(ancestor, []) for ancestor in transcript_path.parents]
        else:
            groups = [files]
        for group in groups:
            if files := [path for path in group if self._may_pair(transcript_path, path, link_directory, is_list)]:
                break
        if len(files) < 2:
            return files or self._find_by_path(directory, file_name)
        link_directory_name = _get_link_directory_name(link)

        def get_match_score(path: Path) -> tuple[bool, bool, bool]:
            has_linked_directory = fold_file_name(path.parent.name) == link_directory_name
            return has_linked_directory, path.parent == directory, _has_same_file_name(link, path)

        best_score = max(map(get_match_score, files))
        best_files = [path for path in files if get_match_score(path) == best_score]
        if len({path.parent for path in best_files}) == 1:
            return self._recordings.get_same_stem_files(best_files[0])
        have_distinct_formats = len(set(map(get_format_rank, best_files))) == len(best_files)
        are_copies = have_distinct_formats and len(self._recordings.group_copies(best_files)) == 1
        return best_files[:1] if are_copies else []

    def _group_files_by_ancestor(self, stem: str) -> dict[Path, list[Path]]:
        files_by_ancestor = defaultdict(list)
        for path in self._recordings.by_stem[stem]:
            for ancestor in path.parents:
                files_by_ancestor[ancestor].append(path)
        return files_by_ancestor

    def _may_pair(self, transcript_path: Path, recording: Path, link_directory: str, is_list: bool) -> bool:
        """Return whether the transcript may be paired with `recording` on the evidence of its name alone."""
        if self._metadata.items:
            item, recording_item = self._metadata.get_item(transcript_path), self._metadata.get_item(recording)
            is_listed = item and item is recording_item and not item.is_collection and recording.name in item.parts
            if is_listed or self._metadata.get_item_in_name(recording.name):
                return True
            if item and recording_item and item is not recording_item:
                return False
        directory, media_directory = transcript_path.parent, recording.parent
        if is_list and media_directory.parts[: len(directory.parts)] == directory.parts:
            return True
        is_recorder_name = bool(RECORDER_NAME.fullmatch(fold_file_name(recording.stem)))
        has_local_transcript = is_recorder_name and recording.with_suffix("") in self._document_stem_paths
        return self._layout.may_pair(directory, media_directory, link_directory, is_recorder_name, has_local_transcript)

    def _select_copy(self, files: list[Path], link: str) -> Path:
        """Return the best copy of the file that `link` names. A video is not replaced: its audio's times may differ."""
        if len(files) == 1:
            return files[0]
        name = _split_link(link)[1]
        linked_file = min(
            files, key=lambda path: (path.name != name, not _has_same_file_name(link, path), path.stem != name)
        )
        return linked_file if is_video(linked_file) else self._recordings.get_copies(linked_file)[0]

    def _select_by_duration(self, recording: Path, link: str, transcript: Transcript, offset: float = 0.0) -> Path:
        """If `link` does not decide between recordings of one stem, return the best format that is long enough."""
        files = self._recordings.get_same_stem_files(recording)
        if len(files) == 1 or any(_has_same_file_name(link, path) for path in files):
            return recording
        annotations = (annotation for tier in transcript.tiers for annotation in tier.annotations)
        end_times = (annotation.end for annotation in annotations if annotation.end and annotation.text.strip())
        min_seconds = max(end_times, default=0.0) + offset - MAX_OVERRUN_SECONDS
        for path in [recording, *(copies[0] for copies in self._recordings.group_copies(files))]:
            if (self._recordings.durations.get_seconds_up_to(path, min_seconds) or math.inf) >= min_seconds:
                return path
        return recording


def _split_link(link: str) -> tuple[str, str]:
    """Return the directory and the file name of a link in POSIX or Windows form."""
    directory, _, file_name = link.replace("\\", "/").rstrip("/").rpartition("/")
    return directory, file_name


def _get_link_stem(link: str) -> str:
    return fold_file_name(strip_media_extension(_split_link(link)[1]))


def _get_link_directory_name(link: str) -> str:
    return fold_file_name(_split_link(_split_link(link)[0])[1])


def _has_same_file_name(link: str, recording: Path) -> bool:
    return fold_file_name(_split_link(link)[1]) == fold_file_name(recording.name)


def _get_base_name(transcript_path: Path) -> str:
    """Return the file name without its extension and draft marker: b for b.draft.srt, and b.mp3 for b.mp3.eaf."""
    return Path(transcript_path.stem).stem if has_draft_name(transcript_path) else transcript_path.stem


def _get_listed_media_stems(item: ArchiveItem) -> set[str]:
    return {get_part_key(file_name) for file_name in item.parts if strip_media_extension(file_name) != file_name}


def _add_offset(recording: Path, links: list[MediaLink]) -> PairedRecording | None:
    """Pair a renamed recording with the offset of `links`, or of those to its media type. None if they disagree."""
    offsets = {link.offset for link in links} or {0.0}
    if len(offsets) > 1:
        offsets = {link.offset for link in links if link.path.lower().endswith(AUDIO_SUFFIXES) != is_video(recording)}
    return (recording, offsets.pop()) if len(offsets) == 1 else None
