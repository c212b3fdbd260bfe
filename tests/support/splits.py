"""Synthetic corpora and helpers for tests of splits and subsets."""

import random
from dataclasses import replace

from storian.config.sections import SplitConfig
from storian.corpus.manifest import Corpus
from storian.corpus.splits.history import SplitHistory
from storian.corpus.utterance import Utterance
from storian.store.paths import StudyPaths
from tests.support.samples import make_utterance

HOLD_OUTS = ["auto", "utterances", "recordings", "speakers"]
STUDY_PATHS = StudyPaths("s")


def edit_utterance(utterance, **changes):
    """Return `utterance` with `changes`, and the id and audio digest that ingest would then give it."""
    if "start" in changes or "end" in changes:
        changes.setdefault("audio_digest", f"{utterance.audio_digest}{changes}")
    utterance = replace(utterance, **changes)
    times = f"{round(utterance.start * 1000):08d}-{round(utterance.end * 1000)}"
    return replace(utterance, id=f"{utterance.recording.removesuffix('.wav')}_{times}")


def move_to_directory(utterance, directory):
    return edit_utterance(utterance, recording=f"{directory}/{utterance.recording}")


def replace_utterances(utterances, removed, added):
    removed_ids = {utterance.id for utterance in removed}
    return [utterance for utterance in utterances if utterance.id not in removed_ids] + added


def generate_recording(name, speaker=None, utterance_count=12, text_count=10**9):
    rng, utterances, end = random.Random(name), [], 0.0
    for index in range(utterance_count):
        start = round(end + rng.uniform(0.3, 1), 3)
        end, text = round(start + rng.uniform(1, 5), 3), f"text {rng.randrange(text_count)}"
        utterance = Utterance("", f"{name}.wav", start, end, speaker or f"speaker {name}", text, f"/data/{name}.wav")
        utterances.append(edit_utterance(utterance, audio_digest=f"{name}:{index}"))
    return utterances


def generate_corpus(recording_count=20, prefix="r", **options):
    names = (f"{prefix}{index}" for index in range(recording_count))
    return [utterance for name in names for utterance in generate_recording(name, **options)]


def generate_random_utterances(seed, utterance_count=300, speaker_count=6, text_count=10**9):
    rng = random.Random(seed)
    return [
        make_utterance(
            f"u{index}",
            f"text {rng.randrange(text_count)}",
            round(rng.uniform(1, 9), 3),
            f"s{rng.randrange(speaker_count)}",
            f"r{rng.randrange(12)}.wav",
        )
        for index in range(utterance_count)
    ]


def run_split(utterances, paths=STUDY_PATHS, language="a", source_digest="source", **settings):
    """Compute a split and save the history, as the split job does."""
    history = SplitHistory(paths, language, SplitConfig(**settings), source_digest)
    result = history.compute_split(Corpus(utterances))
    history.save(result.saved_splits)
    return result


def get_splits(corpus):
    return {utterance.id: utterance.split for utterance in corpus.utterances}


def get_exclusion_reasons(corpus):
    return {exclusion.what: exclusion.reason for exclusion in corpus.exclusions}


def is_in_one_split(corpus, attribute):
    """Return whether all utterances that share a value of `attribute` are in the same split."""
    value_split_pairs = {(getattr(utterance, attribute), utterance.split) for utterance in corpus.utterances}
    return len(value_split_pairs) == len({value for value, _ in value_split_pairs})


def map_to_training(utterances):
    return {utterance.id: "train" for utterance in utterances}
