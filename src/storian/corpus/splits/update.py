"""Apply a saved split to a changed corpus. No saved utterance changes its split, and no held-out data leaks.

A unit is the set of utterances that must share a split: a recording, a speaker, a text or a single id.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from storian.config.sections import SplitConfig
from storian.corpus.manifest import Corpus, Exclusion, ExclusionReason
from storian.corpus.splits.assignment import HELD_OUT_SPLITS, UNIT_SALT, fits_deficit
from storian.corpus.splits.matching import SavedUtterance, UtteranceMatching
from storian.corpus.utterance import SPLITS
from storian.errors import StorianError
from storian.utils.hashing import hash_sort_key

# Each function returns the key of an utterance's unit, from its recording's name and the utterance.
UNIT_KEY_GETTERS: dict[str, Callable[[str, SavedUtterance], str]] = {
    "recording": lambda recording_name, utterance: recording_name,
    "speaker": lambda recording_name, utterance: utterance.speaker,
    "text": lambda recording_name, utterance: utterance.text,
    "id": lambda recording_name, utterance: utterance.id,
}
# If a correction puts utterances of two splits in one unit, they vote for the unit's split with these weights.
UNCHANGED_WEIGHT, CORRECTED_WEIGHT = 2, 1


def update_split(
    corpus: Corpus, config: SplitConfig, matching: UtteranceMatching, min_shares: dict[str, float]
) -> Corpus:
    """Return `corpus` with its saved splits.

    New units join training, unless the share of a held-out split has fallen below its entry in `min_shares`.
    """
    update = _SplitUpdate(matching)
    groups_texts = config.same_text == "together"
    default_attribute = "text" if groups_texts else "id"
    unit_attribute = {"recordings": "recording", "speakers": "speaker"}.get(config.hold_out, default_attribute)
    split_by_unit = update.resolve_conflicts(unit_attribute) if unit_attribute != "id" else {}
    split_by_text = update.resolve_conflicts("text") if groups_texts else {}

    new_utterances, new_units = update.list_new_utterances(), defaultdict(list)
    for recording_name, utterance in new_utterances:
        if not (key := UNIT_KEY_GETTERS[unit_attribute](recording_name, utterance)):
            update.exclusion_reasons[utterance.id] = ExclusionReason.SPEAKER_UNNAMED
        elif key in split_by_unit:
            update.splits[utterance.id] = split_by_unit[key]
        else:
            new_units[key].append(utterance)
    # Utterances that repeat a saved text are excluded below, so a unit that consists mostly of them refills no split.
    unit_sizes = {
        key: len(unit)
        for key, unit in new_units.items()
        if 2 * sum(utterance.text in split_by_text for utterance in unit) <= len(unit)
    }
    total_count = len(update.splits) + sum(map(len, new_units.values()))
    refill_splits = _refill_held_out(unit_sizes, Counter(update.splits.values()), total_count, config, min_shares)
    for key, unit in new_units.items():
        update.splits.update((utterance.id, refill_splits.get(key, "train")) for utterance in unit)
    if groups_texts:
        update.exclude_repeated_texts([utterance for _, utterance in new_utterances], split_by_text)

    if empty_splits := [split for split in SPLITS if split not in update.splits.values()]:
        raise StorianError(
            f"none of the saved split's {' or '.join(empty_splits)} utterances can be used. Restore their recordings, "
            f"or set `split: {{generation: {config.generation + 1}}}` to make a new split."
        )
    return update.apply_to_corpus(corpus)


class _SplitUpdate:
    """The split or the exclusion reason of each current utterance, by id. An utterance that has neither is new."""

    def __init__(self, matching: UtteranceMatching) -> None:
        self.matching = matching
        self.utterances = [
            (recording.name, utterance)
            for recording in matching.current_recordings
            for utterance in recording.utterances
        ]
        self.splits = {utterance_id: saved.split for utterance_id, saved in matching.saved_by_id.items()}
        self.exclusion_reasons = dict.fromkeys(matching.merged_ids, ExclusionReason.MERGED_ACROSS_SPLITS)

    def list_new_utterances(self) -> list[tuple[str, SavedUtterance]]:
        return [
            (recording_name, utterance)
            for recording_name, utterance in self.utterances
            if utterance.id not in self.splits and utterance.id not in self.exclusion_reasons
        ]

    def resolve_conflicts(self, attribute: str) -> dict[str, str]:
        """Return the split of each saved value of `attribute`, and exclude its utterances in any other split."""
        get_key = UNIT_KEY_GETTERS[attribute]
        votes: dict[str, Counter[str]] = defaultdict(Counter)
        keyed_utterances, unchanged_keys = [], set()
        for recording_name, utterance in self.utterances:
            if utterance.id in self.splits and (key := get_key(recording_name, utterance)):
                is_unchanged = key == get_key(recording_name, self.matching.saved_by_id[utterance.id])
                votes[key][self.splits[utterance.id]] += UNCHANGED_WEIGHT if is_unchanged else CORRECTED_WEIGHT
                keyed_utterances.append((key, utterance))
                if is_unchanged:
                    unchanged_keys.add(key)
        # An absent recording may be restored, so its speakers and texts stay reserved.
        for recording in self.matching.absent_recordings:
            for saved in recording.utterances:
                if (key := get_key(recording.name, saved)) and key not in unchanged_keys:
                    votes[key][saved.split] += UNCHANGED_WEIGHT
        split_by_key = {key: max(reversed(SPLITS), key=counts.__getitem__) for key, counts in votes.items()}
        for key, utterance in keyed_utterances:
            self._exclude_unless_in_split(utterance, split_by_key[key], attribute)
        return split_by_key

    def exclude_repeated_texts(self, new_utterances: list[SavedUtterance], split_by_text: dict[str, str]) -> None:
        """A saved text keeps its split. For a new text, test has priority, then validation."""
        assigned = [utterance for utterance in new_utterances if utterance.id in self.splits]
        ordered = sorted(assigned, key=lambda utterance: SPLITS.index(self.splits[utterance.id]))
        split_by_text = {utterance.text: self.splits[utterance.id] for utterance in ordered} | split_by_text
        for utterance in assigned:
            self._exclude_unless_in_split(utterance, split_by_text[utterance.text], "text")

    def apply_to_corpus(self, corpus: Corpus) -> Corpus:
        utterances, exclusions = [], []
        for utterance in corpus.utterances:
            if utterance.id in self.splits:
                utterances.append(replace(utterance, split=self.splits[utterance.id]))
            if utterance.id in self.exclusion_reasons:
                exclusions.append(Exclusion(utterance.id, self.exclusion_reasons[utterance.id]))
        return replace(corpus, utterances=utterances, exclusions=corpus.exclusions + exclusions)

    def _exclude_unless_in_split(self, utterance: SavedUtterance, split: str, attribute: str) -> None:
        if self.splits[utterance.id] != split:
            del self.splits[utterance.id]
            self.exclusion_reasons[utterance.id] = ExclusionReason.for_leakage(attribute, split)


def _refill_held_out(
    unit_sizes: dict[str, int],
    split_sizes: Counter[str],
    total_count: int,
    config: SplitConfig,
    min_shares: dict[str, float],
) -> dict[str, str]:
    """Return the split of each new unit that is needed to restore an undersized held-out split's configured share."""
    split_by_unit: dict[str, str] = {}
    for split in HELD_OUT_SPLITS:
        if split_sizes[split] >= min_shares[split] * total_count:
            continue
        target_count = getattr(config, split) * total_count
        deficit = target_count - split_sizes[split]
        available_keys = sorted(unit_sizes.keys() - split_by_unit.keys(), key=lambda key: hash_sort_key(UNIT_SALT, key))
        for key in available_keys:
            if fits_deficit(unit_sizes[key], deficit, target_count):
                split_by_unit[key] = split
                deficit -= unit_sizes[key]
        if available_keys and not split_sizes[split] and split not in split_by_unit.values():
            split_by_unit[min(available_keys, key=unit_sizes.__getitem__)] = split
    return split_by_unit
