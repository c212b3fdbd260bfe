"""A corpus's first split. It depends only on ids and counts, so it is the same on every machine."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

from storian.config.sections import SplitConfig
from storian.corpus.manifest import Corpus, Exclusion, ExclusionReason
from storian.corpus.splits.matching import match_utterances
from storian.corpus.splits.pins import apply_pins, convert_pins, infer_hold_out, read_pins
from storian.corpus.utterance import SPLITS, Utterance
from storian.errors import StorianError, format_truncated_list
from storian.utils.hashing import hash_sort_key

# Changing a salt changes the first split of every corpus.
UTTERANCE_SALT = "split"
GROUP_SALT = "group"
STRATUM_SALT = "stratum"
UNIT_SALT = "whole"  # a unit is a speaker or a recording, whose utterances all get the same split

HELD_OUT_SPLITS = ("test", "validation")
MAX_UNNAMED_SHARE = 0.2  # of utterances with no speaker, under `hold_out: speakers`
UNASSIGNED_REASONS = {"given": ExclusionReason.NOT_IN_PREDEFINED_SPLIT, "speakers": ExclusionReason.SPEAKER_UNNAMED}
# The conditions of `hold_out: auto`. A ratio is a split's actual share divided by its configured share.
MIN_PREDEFINED_SHARE = 0.5
MIN_RECORDING_COUNT = 6
MIN_HELD_OUT_RATIO, MAX_HELD_OUT_RATIO = 0.3, 2.5
MIN_TRAINING_RATIO = 0.625

UtteranceGroup = list[Utterance]


def split_corpus(corpus: Corpus, config: SplitConfig | None) -> Corpus:
    """Return `corpus` with a split for each utterance. If `config` is None, as for a reference, all are `test`."""
    if config is None:
        return replace(corpus, utterances=[replace(utterance, split="test") for utterance in corpus.utterances])
    config = config.model_copy(update={"hold_out": resolve_hold_out(corpus, config)})
    if config.pinned:
        pins = read_pins(config.pinned)
        return apply_pins(corpus, config, pins, match_utterances(corpus.utterances, convert_pins(pins)))
    splits = SPLIT_STRATEGIES[config.hold_out](corpus.utterances, config)
    reasons = {
        utterance.id: UNASSIGNED_REASONS[config.hold_out]
        for utterance in corpus.utterances
        if utterance.id not in splits
    }
    utterances = [
        replace(utterance, split=splits[utterance.id]) for utterance in corpus.utterances if utterance.id in splits
    ]
    if config.same_text == "together" and config.hold_out != "given":
        reasons |= _find_text_leaks(utterances)
        utterances = [utterance for utterance in utterances if utterance.id not in reasons]
    if empty_splits := [split for split in SPLITS if not any(utterance.split == split for utterance in utterances)]:
        raise StorianError(
            f"its {len(corpus.utterances)} utterances leave nothing for {' or '.join(empty_splits)}. "
            "Add speech, or set `split: {same_text: anywhere}` if its utterances repeat a few texts."
        )
    exclusions = [Exclusion(utterance_id, reason) for utterance_id, reason in reasons.items()]
    return replace(corpus, utterances=utterances, exclusions=corpus.exclusions + exclusions)


def resolve_hold_out(corpus: Corpus, config: SplitConfig) -> str:
    """Return `config.hold_out`, or for `auto` the strictest value that gives each split about its configured share."""
    if config.hold_out != "auto":
        return config.hold_out
    utterances = corpus.utterances
    if config.pinned:
        return infer_hold_out(utterances, read_pins(config.pinned))
    predefined_splits = [utterance.predefined_split for utterance in utterances if utterance.predefined_split]
    if set(predefined_splits) == set(SPLITS) and len(predefined_splits) >= MIN_PREDEFINED_SHARE * len(utterances):
        return "given"
    recording_count = len({utterance.recording for utterance in utterances})
    # If most recordings have a single utterance, holding out recordings is no stricter than holding out utterances.
    hold_out = "speakers" if 2 * recording_count > len(utterances) else "recordings"
    if hold_out == "speakers" or recording_count >= MIN_RECORDING_COUNT:
        with suppress(StorianError):
            result = split_corpus(corpus, config.model_copy(update={"hold_out": hold_out}))
            train_ratio, *held_out_ratios = (
                round(len(result.get_split(split)) / len(utterances) / getattr(config, split), 9) for split in SPLITS
            )
            is_balanced = all(MIN_HELD_OUT_RATIO <= ratio <= MAX_HELD_OUT_RATIO for ratio in held_out_ratios)
            if is_balanced and train_ratio >= MIN_TRAINING_RATIO:
                return hold_out
    return "utterances"


def fits_deficit(unit_size: int, deficit: float, target_count: float) -> bool:
    """Return whether a unit brings a split nearer to `target_count`, and overshoots it by less than a quarter."""
    return unit_size < min(2 * deficit, deficit + target_count / 4)


def _find_text_leaks(utterances: list[Utterance]) -> dict[str, ExclusionReason]:
    """Return the ids to exclude so that each text is in one split. Test has priority, then validation.

    A duplicate cannot move to the other split, because its speaker or recording would then be in both.
    """
    ordered = sorted(utterances, key=lambda utterance: SPLITS.index(utterance.split))
    split_by_text = {utterance.text: utterance.split for utterance in ordered}
    return {
        utterance.id: ExclusionReason.for_leakage("text", split_by_text[utterance.text])
        for utterance in utterances
        if utterance.split != split_by_text[utterance.text]
    }


def _get_recording_stem(utterance: Utterance) -> str:
    return utterance.recording.rpartition(".")[0]


def _group_and_shuffle(utterances: list[Utterance], get_key: Callable[[Utterance], str]) -> list[UtteranceGroup]:
    groups = defaultdict(list)
    for utterance in sorted(utterances, key=lambda utterance: hash_sort_key(UTTERANCE_SALT, utterance.id)):
        groups[get_key(utterance)].append(utterance)
    # Ordering groups by their lowest key under UTTERANCE_SALT would tend to put the largest first.
    return sorted(groups.values(), key=lambda group: hash_sort_key(GROUP_SALT, group[0].id))


def _assign_by_utterance(utterances: list[Utterance], config: SplitConfig) -> dict[str, str]:
    """Stratify by speaker. Each stratum's rounding error carries over to the next, so the overall shares also hold."""
    groups_by_stratum = defaultdict(list)
    group_attribute = "text" if config.same_text == "together" else "id"
    for group in _group_and_shuffle(utterances, attrgetter(group_attribute)):
        groups_by_stratum[group[0].speaker or _get_recording_stem(group[0])].append(group)
    group_splits: list[tuple[UtteranceGroup, str]] = []
    deficits = dict.fromkeys(HELD_OUT_SPLITS, 0.0)
    for stratum in sorted(groups_by_stratum, key=lambda name: hash_sort_key(STRATUM_SALT, name)):
        for split in HELD_OUT_SPLITS:
            deficits[split] += getattr(config, split) * sum(map(len, groups_by_stratum[stratum]))
        for group in groups_by_stratum[stratum]:
            split = next((split for split in HELD_OUT_SPLITS if len(group) < 2 * deficits[split]), "train")
            if split != "train":
                deficits[split] -= len(group)
            group_splits.append((group, split))
    splits = {utterance.id: split for group, split in group_splits for utterance in group}
    # If every group is too large for a held-out split, that split takes the smallest training group.
    training_groups = sorted((group for group, split in group_splits if split == "train"), key=len)
    for split in HELD_OUT_SPLITS:
        if split not in splits.values() and len(training_groups) > 1:
            splits.update((utterance.id, split) for utterance in training_groups.pop(0))
    return splits


def _assign_by_unit(
    utterances: list[Utterance], config: SplitConfig, get_unit: Callable[[Utterance], str]
) -> dict[str, str]:
    unit_sizes = Counter(map(get_unit, utterances))
    if len(unit_sizes) < len(SPLITS):
        raise StorianError(
            f"`hold_out: {config.hold_out}` needs three {config.hold_out}, and the corpus has {len(unit_sizes)} "
            f"({format_truncated_list(unit_sizes)}). Use `hold_out: utterances`."
        )
    remaining_units = sorted(unit_sizes, key=lambda unit: hash_sort_key(UNIT_SALT, unit))
    split_by_unit = {}
    # Each split that is filled later needs at least one unit.
    for reserved_count, split in zip((2, 1), HELD_OUT_SPLITS, strict=True):
        deficit = target_count = getattr(config, split) * len(utterances)
        selected_units: list[str] = []
        for unit in remaining_units:
            has_spare_unit = len(remaining_units) - len(selected_units) > reserved_count
            if has_spare_unit and fits_deficit(unit_sizes[unit], deficit, target_count):
                selected_units.append(unit)
                deficit -= unit_sizes[unit]
        selected_units = selected_units or [min(remaining_units, key=unit_sizes.__getitem__)]
        split_by_unit.update(dict.fromkeys(selected_units, split))
        remaining_units = [unit for unit in remaining_units if unit not in split_by_unit]
    return {utterance.id: split_by_unit.get(get_unit(utterance), "train") for utterance in utterances}


def _assign_by_speaker(utterances: list[Utterance], config: SplitConfig) -> dict[str, str]:
    unnamed_ids = [utterance.id for utterance in utterances if not utterance.speaker]
    if len(unnamed_ids) > MAX_UNNAMED_SHARE * len(utterances):
        raise StorianError(
            f"`hold_out: speakers` needs speaker names, and {len(unnamed_ids)} utterances have none "
            f"({format_truncated_list(unnamed_ids, 3)}). Name their speakers, or use `hold_out: recordings`."
        )
    return _assign_by_unit([utterance for utterance in utterances if utterance.speaker], config, attrgetter("speaker"))


def _assign_by_recording(utterances: list[Utterance], config: SplitConfig) -> dict[str, str]:
    return _assign_by_unit(utterances, config, _get_recording_stem)


def _assign_predefined(utterances: list[Utterance], config: SplitConfig) -> dict[str, str]:
    splits = {utterance.id: utterance.predefined_split for utterance in utterances if utterance.predefined_split}
    if missing_splits := [split for split in SPLITS if split not in splits.values()]:
        raise StorianError(
            f"`hold_out: given` found no list for {' or '.join(missing_splits)}. Add a `split` column, or Common "
            "Voice's train.tsv, dev.tsv and test.tsv, or use `hold_out: utterances`."
        )
    return splits


# By the value of `hold_out`. Each function returns the split of each utterance that it can assign, by id.
SPLIT_STRATEGIES = {
    "utterances": _assign_by_utterance,
    "speakers": _assign_by_speaker,
    "recordings": _assign_by_recording,
    "given": _assign_predefined,
}
