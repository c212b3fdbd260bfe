"""Apply `without_speakers` to whole recordings, for uses that cannot exclude single annotations."""

from collections.abc import Iterable
from pathlib import Path

from storian.corpus.duplicates import DuplicateDetector
from storian.corpus.manifest import CorpusStats
from storian.corpus.transcript_index import TranscriptIndex
from storian.formats.transcript import Transcript


class WithdrawnRecordings:
    """The recordings in which a withdrawn person is audible, and their copies.

    A manifest's recordings, unlabeled audio and drafts all exclude these.
    """

    def __init__(
        self,
        index: TranscriptIndex,
        study_stats: Iterable[CorpusStats],
        transcripts: dict[Path, Transcript] | None = None,
    ) -> None:
        """Combine the `without_speakers` of `index` with that of a study, whose corpora `study_stats` describe.

        `transcripts` are those of `index` that are already read.
        """
        study_stats = list(study_stats)
        inherited_names = [names for stats in study_stats for names in stats.withdrawn_names]
        paths = {Path(path) for stats in study_stats for path in stats.withdrawn_recordings}
        self._withdrawal = None if inherited_names else index.withdrawal
        if not self._withdrawal and (inherited_names or paths or index.source.without_speakers):
            self._withdrawal = index.find_withdrawal(transcripts or {}, inherited_names)
        if self._withdrawal:
            paths.update(filter(self._withdrawal.is_audible_in, index.listing.media_files))
        self._real_paths = set(map(Path.resolve, paths))
        self._duplicate_detector = DuplicateDetector(paths)

    def __contains__(self, recording: Path) -> bool:
        if not self._withdrawal:
            return False
        if recording.resolve() in self._real_paths:
            return True
        return not self._withdrawal.has_known_speakers(recording) and self._duplicate_detector.has_copy_of(recording)
