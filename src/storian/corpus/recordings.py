"""An index of a corpus's recordings and their copies in other formats, and each recording's name and id prefix."""

import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

from storian.audio.durations import DurationCache
from storian.corpus.archive.item import fold_file_name
from storian.formats.media_types import MEDIA_SUFFIXES


def strip_media_extension(file_name: str) -> str:
    stem, dot, extension = file_name.rpartition(".")
    return stem if dot and f".{extension.lower()}" in MEDIA_SUFFIXES else file_name


def get_format_rank(media_path: Path) -> int:
    """Return a sort key that puts lossless audio first, then lossy audio, then video."""
    return MEDIA_SUFFIXES.index(media_path.suffix.lower())


class RecordingIndex:
    """The keys of `by_stem` and `by_directory` are folded with `fold_file_name`. Each list is in format-rank order."""

    def __init__(self, media_files: list[Path], durations: DurationCache) -> None:
        self.durations = durations
        self.by_stem: dict[str, list[Path]] = defaultdict(list)
        self.by_directory: dict[str, dict[str, list[Path]]] = defaultdict(dict)  # directory → stem → files
        for path in sorted(media_files, key=get_format_rank):
            stem = fold_file_name(path.stem)
            self.by_stem[stem].append(path)
            self.by_directory[fold_file_name(str(path.parent))].setdefault(stem, []).append(path)

    def list_distinct(self) -> list[Path]:
        """Return the copy in the best format of each recording."""
        stem_groups = (paths for files_by_stem in self.by_directory.values() for paths in files_by_stem.values())
        return sorted(copies[0] for paths in stem_groups for copies in self.group_copies(paths))

    def get_same_stem_files(self, recording: Path) -> list[Path]:
        """Return the files with the directory and stem of `recording`, the best format first."""
        return self.by_directory[fold_file_name(str(recording.parent))][fold_file_name(recording.stem)]

    def get_copies(self, recording: Path) -> list[Path]:
        """Return `recording` and its copies in other formats, the best format first."""
        return next(copies for copies in self.group_copies(self.get_same_stem_files(recording)) if recording in copies)

    def group_copies(self, same_stem_files: list[Path]) -> list[list[Path]]:
        """Group files of one stem into recordings. Copies differ in format and, if readable, agree in duration."""
        groups: list[list[Path]] = []
        for path in same_stem_files:
            for copies in groups:
                is_new_format = all(get_format_rank(copy) != get_format_rank(path) for copy in copies)
                if is_new_format and self.durations.have_same_duration(copies[0], path) is not False:
                    copies.append(path)
                    break
            else:
                groups.append([path])
        return groups


def get_short_names(paths: list[Path]) -> dict[Path, str]:
    """Return the shortest trailing part of each path that is unique, so that moving the corpus changes no name."""
    names: dict[Path, str] = {}
    pending_paths, depth = paths, 1
    while pending_paths:
        tails = {path: unicodedata.normalize("NFC", "/".join(path.parts[-depth:])) for path in pending_paths}
        # b.wav and b.mp3 in one directory count once: no number of directories would separate them.
        distinct_stems = {(strip_media_extension(tail), path.parts[:-1]) for path, tail in tails.items()}
        stem_counts = Counter(stem for stem, _ in distinct_stems)
        for path, tail in tails.items():
            if stem_counts[strip_media_extension(tail)] == 1 or depth >= len(path.parts):
                names[path] = tail
        pending_paths, depth = [path for path in pending_paths if path not in names], depth + 1
    return names


def get_id_prefixes(short_names: dict[Path, str]) -> dict[Path, str]:
    """Return each short name without its extension. Of two recordings with one stem, the worse format keeps it."""
    prefixes: dict[Path, str] = {}
    used_stems: set[str] = set()
    for path in sorted(short_names, key=get_format_rank):
        stem = strip_media_extension(short_names[path])
        prefixes[path] = short_names[path] if stem in used_stems else stem
        used_stems.add(stem)
    return prefixes
