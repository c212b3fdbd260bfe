"""Select recordings for pseudo-labelling: none that is closed or withdrawn, or that the study trains or scores on."""

from collections.abc import Iterable
from pathlib import Path

from storian.audio.durations import estimate_duration
from storian.config.sections import ReplayAudioConfig, SourceConfig
from storian.corpus.access import UNSTATED_CONDITIONS, get_publishable_conditions
from storian.corpus.audio_cache import compute_content_digest
from storian.corpus.duplicates import DuplicateDetector
from storian.corpus.manifest import Corpus, ExclusionReason, UnlabeledAudio
from storian.corpus.transcript_index import TranscriptIndex
from storian.corpus.withdrawn_recordings import WithdrawnRecordings
from storian.errors import StorianError, UnreadableFileError
from storian.utils.hashing import hash_sort_key

MAX_RECORDINGS = 400
MAX_TOTAL_SECONDS = 4 * 3600
REPLAY_SALT = "replay"  # decides which recordings are within the two limits


def select_unlabeled_audio(config: ReplayAudioConfig, corpora: Iterable[Corpus]) -> UnlabeledAudio:
    """Select the recordings under `config.path` that are disjoint from `corpora`, in a deterministic shuffle.

    Selection stops at `MAX_RECORDINGS` or `MAX_TOTAL_SECONDS`. Raise StorianError if no recording is usable.
    """
    index, corpora = TranscriptIndex(SourceConfig(**config.model_dump())), list(corpora)
    study_paths = {Path(utterance.path) for corpus in corpora for utterance in corpus.utterances}
    study_recordings = DuplicateDetector(study_paths)
    withdrawn_recordings = WithdrawnRecordings(index, (corpus.stats for corpus in corpora))
    excluded_paths = {Path(path).resolve() for corpus in corpora for path in corpus.stats.excluded_recordings}
    digests: dict[Path, str] = {}
    total_seconds = 0.0
    paths = sorted(index.recordings.list_distinct(), key=lambda path: hash_sort_key(REPLAY_SALT, index.get_name(path)))
    for path in paths:
        if len(digests) == MAX_RECORDINGS or total_seconds >= MAX_TOTAL_SECONDS:
            index.exclude(path, ExclusionReason.BEYOND_AUDIO_BUDGET)
        elif index.admit(path):
            try:
                duration = estimate_duration(path)
                if study_recordings.has_copy_of(path):
                    index.exclude(path, ExclusionReason.RECORDING_IN_STUDY)
                elif path in withdrawn_recordings:
                    index.exclude(path, ExclusionReason.SPEAKER_WITHDRAWN)
                elif excluded_paths and path.resolve() in excluded_paths:
                    index.exclude(path, ExclusionReason.EXCLUDED_BY_CONFIG, "a corpus has it under `without_items`")
                else:
                    digests[path] = compute_content_digest(path)
                    total_seconds += duration
            except UnreadableFileError as error:
                index.exclude(path, ExclusionReason.RECORDING_DAMAGED, str(error))
    if not digests:
        reasons = "; ".join(dict.fromkeys(exclusion.reason for exclusion in index.exclusions))
        raise StorianError(
            f"nothing can be replayed ({reasons or 'it holds no recording'}). "
            "Set `path` to other recordings, in languages that the model knows."
        )
    conditions = get_publishable_conditions({str(path): path for path in digests}, [], index.metadata)
    sources = {conditions.get(str(path), ("", UNSTATED_CONDITIONS)) for path in digests}
    return UnlabeledAudio(digests, index.exclusions, sorted(sources))
