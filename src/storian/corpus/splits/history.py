"""The splits that a study has made of one language, saved so that each survives changes to the corpus."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from storian.config.sections import SplitConfig
from storian.corpus.manifest import Corpus
from storian.corpus.splits.assignment import HELD_OUT_SPLITS, resolve_hold_out, split_corpus
from storian.corpus.splits.matching import SavedRecording, SavedUtterance, UtteranceMatching, match_utterances
from storian.corpus.splits.pins import apply_pins, assign_remainder_to_training, convert_pins, read_pins
from storian.corpus.splits.recovery import recover_split
from storian.corpus.splits.update import update_split
from storian.errors import StorianError
from storian.store.paths import StudyPaths
from storian.utils.atomic_files import fsync_file, read_json, write_json
from storian.utils.hashing import compute_digest

HISTORY_FORMAT = 1
# A held-out split takes new utterances once its share has fallen to this fraction of its first share.
REFILL_RATIO = 0.5
UNLISTED_SPLIT = ""  # saved for an utterance that the corpus's predefined splits omit


@dataclass(frozen=True)
class SavedSplit:
    """One entry of a history file. The field names are the file's keys."""

    settings: dict[str, Any]  # all keys of `split` except `hold_out`, with a digest for the pinned file
    hold_out: str  # never `auto`
    is_automatic: bool  # whether `hold_out: auto` selects it
    source_digest: str
    min_shares: dict[str, float]
    test_count: int
    test_digest: str
    recordings: list[SavedRecording]


@dataclass(frozen=True)
class SplitResult:
    corpus: Corpus
    hold_out: str
    saved_splits: list[SavedSplit]  # the history including this split, to pass to `SplitHistory.save`
    notices: list[str]


class SplitHistory:
    """Only `save` writes, so a dry run computes the same split as the job and changes nothing."""

    def __init__(self, paths: StudyPaths, language: str, config: SplitConfig, source_digest: str) -> None:
        self.paths, self.config, self.source_digest = paths, config, source_digest
        self.path = paths.get_split_history_path(language)
        self.pins = read_pins(config.pinned) if config.pinned else {}
        # The most recently used split is the last.
        self.saved_splits = _read_history(self.path) if self.path.is_file() else self._recover_history(language)

    def compute_split(self, corpus: Corpus) -> SplitResult:
        """Split `corpus`, continuing a saved split if one has the same config and shares utterances with it."""
        saved_split, matching = self._find_saved_split(corpus)
        hold_out = saved_split.hold_out if saved_split else resolve_hold_out(corpus, self.config)
        config = self.config.model_copy(update={"hold_out": hold_out})
        excluded_ids: list[str] = []
        if config.pinned:
            result = apply_pins(corpus, config, self.pins, matching)
        elif hold_out == "given":
            result, excluded_ids = self._apply_predefined_splits(corpus, config, matching if saved_split else None)
        elif saved_split:
            result = update_split(corpus, config, matching, saved_split.min_shares)
        else:
            result = split_corpus(corpus, config)
        updated = self._build_saved_split(result, config, matching, excluded_ids)
        if saved_split:
            is_automatic = updated.is_automatic or saved_split.is_automatic
            updated = replace(updated, min_shares=saved_split.min_shares, is_automatic=is_automatic)
        saved_splits = [*(saved for saved in self.saved_splits if saved is not saved_split), updated]
        return SplitResult(result, hold_out, saved_splits, list(self._describe_changes(corpus, saved_split, updated)))

    def save(self, saved_splits: list[SavedSplit]) -> None:
        write_json(self.path, {"format": HISTORY_FORMAT, "splits": list(map(vars, saved_splits))})
        fsync_file(self.path)

    def _find_saved_split(self, corpus: Corpus) -> tuple[SavedSplit | None, UtteranceMatching]:
        for saved_split in self._iter_candidates(corpus):
            matching = match_utterances(corpus.utterances, saved_split.recordings)
            if matching.saved_by_id:  # otherwise the config's `path` names a different corpus
                return saved_split, matching
        return None, match_utterances(corpus.utterances, convert_pins(self.pins))

    def _iter_candidates(self, corpus: Corpus) -> Iterator[SavedSplit]:
        """Yield this language's splits with this config, then those made of the same source under another name."""
        settings, is_auto = self._dump_config(self.config), self.config.hold_out == "auto"
        compatible_splits = [saved for saved in reversed(self.saved_splits) if saved.settings == settings]
        if is_auto:
            yield from (saved for saved in compatible_splits if saved.is_automatic)
        hold_out = resolve_hold_out(corpus, self.config)
        yield from (saved for saved in compatible_splits if saved.hold_out == hold_out)
        history_paths = set(self.paths.results_directory.glob(f"*/{self.path.parent.name}/*.json")) - {self.path}
        for path in sorted(history_paths, key=lambda path: (path.parent != self.path.parent, path)):
            for saved in reversed(_read_history(path)):
                if (saved.settings, saved.source_digest) != (settings, self.source_digest):
                    continue
                # A new study does not inherit a weaker hold-out than its corpus allows.
                is_inheritable = saved.hold_out != "utterances" or path.parent == self.path.parent
                if saved.hold_out == hold_out or (is_auto and saved.is_automatic and is_inheritable):
                    yield saved

    def _apply_predefined_splits(
        self, corpus: Corpus, config: SplitConfig, matching: UtteranceMatching | None
    ) -> tuple[Corpus, list[str]]:
        """Return the split corpus, and the ids that are excluded for having no predefined split.

        Under `hold_out: auto`, such utterances join training if they were added after the first split.
        """
        result = split_corpus(corpus, config)
        unlisted_ids = [utterance.id for utterance in corpus.utterances if not utterance.predefined_split]
        if not matching or self.config.hold_out != "auto":
            return result, unlisted_ids
        previous_splits = {utterance_id: saved.split for utterance_id, saved in matching.saved_by_id.items()}
        excluded_ids = {
            utterance_id for utterance_id in unlisted_ids if previous_splits.get(utterance_id) == UNLISTED_SPLIT
        }
        utterances = [utterance for utterance in corpus.utterances if utterance.id not in excluded_ids]
        new_exclusions = result.exclusions[len(corpus.exclusions) :]
        exclusions = corpus.exclusions + [exclusion for exclusion in new_exclusions if exclusion.what in excluded_ids]
        splits = {utterance_id: split for utterance_id, split in previous_splits.items() if split in HELD_OUT_SPLITS}
        splits |= {utterance.id: utterance.predefined_split for utterance in utterances if utterance.predefined_split}
        attributes = ["speaker", "recording", *(["text"] if config.same_text == "together" else [])]
        corpus = replace(corpus, utterances=utterances, exclusions=exclusions)
        return assign_remainder_to_training(corpus, splits, attributes, "listed"), sorted(excluded_ids)

    def _build_saved_split(
        self, result: Corpus, config: SplitConfig, matching: UtteranceMatching, excluded_ids: list[str]
    ) -> SavedSplit:
        test_utterances = result.get_split("test")
        shares = {split: len(result.get_split(split)) / len(result.utterances) for split in HELD_OUT_SPLITS}
        splits = dict.fromkeys(excluded_ids, UNLISTED_SPLIT)
        splits |= {utterance.id: utterance.split for utterance in result.utterances}
        return SavedSplit(
            settings=self._dump_config(config),
            hold_out=config.hold_out,
            is_automatic=self.config.hold_out == "auto",
            source_digest=self.source_digest,
            min_shares={split: REFILL_RATIO * min(share, getattr(config, split)) for split, share in shares.items()},
            test_count=len(test_utterances),
            test_digest=compute_digest(sorted(map(attrgetter("start", "end", "text"), test_utterances))),
            recordings=matching.build_recordings(splits),
        )

    def _dump_config(self, config: SplitConfig) -> dict[str, Any]:
        """Defaults are omitted, so that a key added to `split` in a later release invalidates no saved split."""
        pinned = {"pinned": compute_digest(self.pins)} if config.pinned else {}
        return config.model_dump(exclude={"hold_out"}, exclude_defaults=True) | pinned

    def _describe_changes(self, corpus: Corpus, previous: SavedSplit | None, current: SavedSplit) -> Iterator[str]:
        last_used = self.saved_splits[-1] if self.saved_splits else None
        is_auto = self.config.hold_out == "auto"
        if last_used and previous is not last_used:
            is_same_hold_out = last_used.hold_out == current.hold_out or (last_used.is_automatic and is_auto)
            is_same_config = is_same_hold_out and last_used.settings == current.settings
            cause = "no saved utterance is in the corpus" if is_same_config else "the `split` settings changed"
            outcome = "an earlier split is used again" if previous else "this is a new split"
            yield f"{cause}, so {outcome}. Its scores are not comparable with the last run's."
        elif previous and previous.test_digest != current.test_digest:
            yield (
                f"test utterances were added, removed or corrected ({previous.test_count} before, {current.test_count} "
                "now), so scores are not exactly comparable with the last run's."
            )
        is_weakest = is_auto and current.hold_out == "utterances" and not self.pins
        if is_weakest and previous and (stricter_hold_out := resolve_hold_out(corpus, self.config)) != "utterances":
            yield (
                "the saved split holds out utterances, so test speakers and recordings are also in training. To make a "
                f"new split, set `split: {{hold_out: {stricter_hold_out}}}`."
            )

    def _recover_history(self, language: str) -> list[SavedSplit]:
        if not (recovered := recover_split(self.paths, language, self.config, self.pins)):
            return []
        config = recovered.config or self.config
        excluded_ids = [
            utterance.id
            for utterance in recovered.ingested_utterances
            if config.hold_out == "given" and not utterance.predefined_split
        ]
        matching = match_utterances(recovered.ingested_utterances, [])
        saved_split = self._build_saved_split(Corpus(recovered.utterances), config, matching, excluded_ids)
        if not recovered.config:  # this split is never continued, and serves only to report that the split changed
            return [replace(saved_split, settings={"unknown": True})]
        # If the current config does not spell out the recovered one, the split was made with the defaults.
        return [replace(saved_split, is_automatic=config != self.config)]


def _read_history(path: Path) -> list[SavedSplit]:
    try:
        history = read_json(path)
        if history["format"] > HISTORY_FORMAT:
            raise StorianError(f"{path} was written by a newer Storian (format {history['format']}). Upgrade Storian.")
        for fields in history["splits"]:
            fields["recordings"] = [
                SavedRecording(name, recording_path, [SavedUtterance(*row) for row in rows])
                for name, recording_path, rows in fields["recordings"]
            ]
        return [SavedSplit(**fields) for fields in history["splits"]]
    except (ValueError, KeyError, TypeError):
        raise StorianError(f"{path} is damaged. Restore it from a backup, or delete it to make a new split.") from None
