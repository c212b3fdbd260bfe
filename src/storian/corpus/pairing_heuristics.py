"""Heuristics that decide whether a recording in another directory, or with a similar name, is a transcript's."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from storian.corpus.archive.item import fold_file_name

# Words in a directory's name that give the type of its files, and so do not identify a session.
FILE_TYPE_WORD = re.compile(
    r"(audio|video|wav|wave|flac|mp3|mp4|sound|recording|clip|tape|master|original|source|file|text|transcript"
    r"|transcription|annotation|subtitle|eaf|textgrid|draft|label)s?(\d\dk?)?|\d\dk(hz)?|txt|lab|csv|tsv|trs|srt|xml"
    r"|media|raw|data|elan|praat|flex|toolbox|checked|corrected"
)
# File names that a recorder or a camera generates, and reuses after its card is formatted.
RECORDER_NAME = re.compile(
    r"(zoom|ste|mono|sr|dr|ls|dm|ws|dss?|r\d\d|tascam|mz|pmd|rec|record(ing)?|new recording|voice|audio|track|take"
    r"|file|clip|mvi|mov|dsc[nf]?|img|vid|gopr|g[hx]|[cp]|untitled)?[\d\W_]*(tr\d+|lr|ms|s\d+)?"
)
VERSION_SUFFIX = re.compile(
    r"([\W_]+(final|copy|new|old|checked|corrected|edited|revised|v\d+|transcript(ion)?|annotations?|elan|praat))+$"
)
# Stems that carry no information, so that only the directory identifies the file.
GENERIC_STEM = re.compile(
    r"(audio|video|sound|recording|source|text|labels?|label track|transcript(ion)?|annotations?|subtitles|captions)"
)


def _tokenize_stem(stem: str) -> list[str]:
    """Return the runs of letters and the numbers, without leading zeros, in `stem`."""
    return [token.lstrip("0") or "0" for token in re.findall(r"\d+|[^\W\d_]+", stem)]


def are_in_same_series(first_stem: str, second_stem: str) -> bool:
    """Return whether two folded stems differ only in numbers or single letters, as tape1-a and tape1-b do."""
    first_tokens, second_tokens = _tokenize_stem(first_stem), _tokenize_stem(second_stem)
    if len(first_tokens) != len(second_tokens):
        return False
    differences = [first + second for first, second in zip(first_tokens, second_tokens, strict=True) if first != second]
    return bool(differences) and all(pair.isdigit() or (pair.isalpha() and len(pair) == 2) for pair in differences)


def _get_session_words(components: Iterable[str]) -> set[str]:
    """Return the words of the directory names `components` that may identify a recording session."""
    words = (word for component in components for word in re.findall(r"[^\W_]+", fold_file_name(component)))
    return {word for word in words if not FILE_TYPE_WORD.fullmatch(word)}


def _count_common_components(first: Path, second: Path) -> int:
    pairs = enumerate(zip(first.parts, second.parts, strict=False))
    mismatches = (index for index, (first_name, second_name) in pairs if first_name != second_name)
    return next(mismatches, min(len(first.parts), len(second.parts)))


class DirectoryLayout:
    """The directories that contain media, from which recording sessions are inferred."""

    def __init__(self, media_directories: set[Path], audio_roots: Sequence[Path]) -> None:
        """`audio_roots` are the paths under the config key `audio`."""
        self._media_directories, self._audio_roots = media_directories, audio_roots
        self._media_ancestors = media_directories.union(*(directory.parents for directory in media_directories))
        self._parent_and_name_pairs = {
            (directory.parent, fold_file_name(directory.name)) for directory in self._media_ancestors
        }
        self.may_pair = cache(self._may_pair)

    def _may_pair(
        self,
        directory: Path,
        media_directory: Path,
        link_directory: str,
        is_recorder_name: bool,
        has_local_transcript: bool,
    ) -> bool:
        """Return whether a transcript in `directory` may be paired by name with a recording in `media_directory`.

        `link_directory` is the directory in the transcript's link. `is_recorder_name` is true if the name matches
        `RECORDER_NAME`, and `has_local_transcript` if such a recording also has a transcript of its name beside it.
        """
        depth = _count_common_components(directory, media_directory)
        transcript_branch, media_branch = directory.parts[depth:], media_directory.parts[depth:]
        audio_root = next((root for root in self._audio_roots if media_directory.is_relative_to(root)), None)
        is_configured_audio = audio_root is not None and not directory.is_relative_to(audio_root)
        if audio_root and is_configured_audio:
            media_branch = media_directory.parts[len(audio_root.parts) :]
        transcript_session, media_session = _get_session_words(transcript_branch), _get_session_words(media_branch)
        if media_session and media_session <= _get_session_words(link_directory.split("/")):
            return True
        if media_session and self._has_other_counterpart(directory, depth, media_directory):
            return False
        # Two directories are distinct sessions if numbers differ, as in 2023 and 2024, or if each has transcripts.
        differences = (transcript_session - media_session, media_session - transcript_session)
        are_numbered = all(any(character.isdigit() for word in words for character in word) for words in differences)
        if is_recorder_name and (are_numbered or (has_local_transcript and all(differences))):
            return False
        if is_configured_audio:
            return True
        if directory in self._media_directories:
            return not transcript_branch and not media_session  # only from a subdirectory such as audio/
        # A session that has recordings anywhere under its own directory uses none of another session.
        has_session_recordings = (
            bool(transcript_branch) and Path(*directory.parts[: depth + 1]) in self._media_ancestors
        )
        return not has_session_recordings or not (media_session or is_recorder_name)

    def _has_other_counterpart(self, directory: Path, depth: int, media_directory: Path) -> bool:
        """Return whether the transcript's directory mirrors another media directory than `media_directory`.

        For example, text/2023 has the counterpart audio/2023, and `media_directory` is audio/2024.
        """
        names = {fold_file_name(name) for name in directory.parts[depth:] if _get_session_words([name])}
        names -= set(map(fold_file_name, media_directory.parts))
        return any(
            (parent, name) in self._parent_and_name_pairs
            for parent in media_directory.parents[: -depth or None]
            for name in names
        )
