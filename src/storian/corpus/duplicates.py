"""Detect copies of a recording under another path or name, or in another format, such as a backup or an export."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

from storian.audio.durations import DurationCache
from storian.corpus.audio_cache import compute_content_digest
from storian.corpus.candidates import UtteranceCandidate
from storian.corpus.recordings import get_format_rank
from storian.errors import UnreadableFileError
from storian.utils.zip_paths import get_file_size, open_binary

PREFIX_BYTES = 2**20
DURATION_TOLERANCE_SECONDS = 0.15  # MP3 encoding adds a few frames
DURATION_BUCKET_SECONDS = 0.2  # the durations of two copies fall in the same bucket or in adjacent ones
MIN_SHARED_ANNOTATIONS = 10  # distinct recordings never share this many, to the millisecond


def find_duplicate_recordings(
    candidates_by_recording: dict[Path, list[UtteranceCandidate]], durations: DurationCache
) -> dict[Path, Path]:
    """Map each transcribed duplicate to its original. Only recordings that share an annotation are compared.

    A duplicate has the original's size and first `PREFIX_BYTES`; or its stem and duration, in another format; or its
    duration and `MIN_SHARED_ANNOTATIONS` timed annotations.
    """
    paths_by_annotation = defaultdict(list)
    for path in sorted(candidates_by_recording, key=_get_original_sort_key):
        candidates = (candidate for candidate in candidates_by_recording[path] if candidate.text)
        for annotation in {(candidate.start, candidate.end, candidate.text) for candidate in candidates}:
            paths_by_annotation[annotation].append(path)
    get_size, hash_prefix = cache(get_file_size), cache(_hash_prefix)
    have_same_duration = partial(durations.have_same_duration, tolerance=DURATION_TOLERANCE_SECONDS)
    originals: dict[Path, Path] = {}
    shared_counts: Counter[tuple[Path, Path]] = Counter()
    for (_, end, _), paths in paths_by_annotation.items():
        if len(paths) == 1:
            continue
        preferred_path = paths[0]
        paths_by_size: dict[int, list[Path]] = defaultdict(list)
        first_path_by_stem: dict[str, Path] = {}
        for path in paths:
            same_size_paths = paths_by_size[get_size(path)]
            original = next((earlier for earlier in same_size_paths if hash_prefix(earlier) == hash_prefix(path)), None)
            if not original:
                same_size_paths.append(path)
            same_stem_path = first_path_by_stem.setdefault(path.stem.lower(), path)
            is_other_format = same_stem_path.suffix.lower() != path.suffix.lower()
            if not original and is_other_format and have_same_duration(path, same_stem_path):
                original = same_stem_path
            if path != preferred_path and not math.isinf(end):
                shared_counts[path, preferred_path] += 1
                has_same_annotations = shared_counts[path, preferred_path] >= MIN_SHARED_ANNOTATIONS
                if not original and has_same_annotations and have_same_duration(path, preferred_path):
                    original = preferred_path
            if original:
                originals.setdefault(path, original)

    def find_root(path: Path) -> Path:
        return find_root(originals[path]) if path in originals else path

    return {duplicate: find_root(duplicate) for duplicate in originals}


def _get_original_sort_key(path: Path) -> tuple[int, int, int, Path]:
    """Prefer the best format, then the shallowest path, then the shortest name."""
    return get_format_rank(path), len(path.parts), len(path.name), path


def _hash_prefix(path: Path) -> bytes | Path:
    """Return a digest of the first `PREFIX_BYTES`. For an unreadable file return `path`, which equals no digest."""
    try:
        with open_binary(path) as file:
            return hashlib.sha256(file.read(PREFIX_BYTES)).digest()
    except (OSError, UnreadableFileError):
        return path


class DuplicateDetector:
    """Tests whether a file is a copy of one of `recordings`. It needs no transcripts.

    A file is opened only if its stem or its size is that of another file in the comparison.
    """

    def __init__(self, recordings: Iterable[Path]) -> None:
        # Not a shared cache, in which one copy might have a measured duration and the other its header's estimate.
        self._durations = DurationCache()
        self._get_digest = cache(compute_content_digest)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_size: dict[int, list[Path]] = defaultdict(list)
        for path in recordings:
            if (size := _get_size_if_present(path)) is not None:
                self._by_stem[path.stem.lower()].append(path)
                self._by_size[size].append(path)

    def has_copy_of(self, path: Path) -> bool:
        """A copy has the same stem and duration, or the same contents. An unreadable file has no copy."""
        if not self._by_size or (size := _get_size_if_present(path)) is None:
            return False
        if any(self._have_similar_duration(path, known) for known in self._by_stem.get(path.stem.lower(), [])):
            return True
        return any(
            self._have_similar_duration(path, known) and self._get_digest(path) == self._get_digest(known)
            for known in self._by_size.get(size, [])
        )

    def _have_similar_duration(self, first: Path, second: Path) -> bool:
        first_seconds, second_seconds = self._durations.get_seconds(first), self._durations.get_seconds(second)
        if first_seconds is None or second_seconds is None:
            return False
        return (
            abs(round(first_seconds / DURATION_BUCKET_SECONDS) - round(second_seconds / DURATION_BUCKET_SECONDS)) <= 1
        )


def _get_size_if_present(path: Path) -> int | None:
    """A saved manifest may name a file, or a member of a zip, that has since been deleted."""
    try:
        return get_file_size(path)
    except (OSError, KeyError, UnreadableFileError):
        return None
