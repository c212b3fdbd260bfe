"""Invariants of a saved split under random sequences of edits to the corpus."""

import random
from dataclasses import replace

import pytest

from storian.errors import StorianError
from tests.support.splits import (
    HOLD_OUTS,
    edit_utterance,
    generate_recording,
    get_exclusion_reasons,
    get_splits,
    is_in_one_split,
    run_split,
)


class CorpusEditor:
    """Applies random edits, and tracks which original utterances each current utterance descends from."""

    def __init__(self, seed):
        self.rng, self.edit_count, self.absent_recordings = random.Random(seed), 0, []
        self.recordings = []
        for _ in range(20):
            self.add_recording()

    @property
    def utterances(self):
        return [pair for recording in self.recordings for pair in recording]

    def apply_random_edit(self):
        names = [name for name in vars(CorpusEditor) if name.startswith(("add_", "edit_"))]
        getattr(self, self.rng.choice(names))()

    def generate_name(self):
        self.edit_count += 1
        return f"n{self.rng.randrange(10**6)}-{self.edit_count}"

    def choose_utterance(self):
        recording = self.rng.choice(self.recordings)
        index = self.rng.randrange(len(recording))
        return recording, index, *recording[index]

    def transform_recording(self, transform):
        recording = self.rng.choice(self.recordings)
        recording[:] = [(transform(utterance), origins) for utterance, origins in recording]

    def add_recording(self):
        utterances = generate_recording(self.generate_name(), f"s{self.rng.randrange(40)}", text_count=1500)
        self.recordings.append([(utterance, {utterance.audio_digest}) for utterance in utterances])

    def add_utterance(self):
        recording, name = self.rng.choice(self.recordings), self.generate_name()
        last = recording[-1][0]
        text = self.rng.choice([name, self.choose_utterance()[2].text])
        end = round(last.end + self.rng.uniform(3, 5), 3)
        recording.append(
            (edit_utterance(last, start=round(last.end + 1, 3), end=end, text=text, audio_digest=name), {name})
        )

    def edit_presence(self):
        if self.absent_recordings and self.rng.random() < 0.7:
            self.recordings.append(self.absent_recordings.pop())
        else:
            self.absent_recordings.append(self.recordings.pop(self.rng.randrange(len(self.recordings))))

    def edit_text(self):
        recording, index, utterance, origins = self.choose_utterance()
        recording[index] = (
            edit_utterance(utterance, text=self.rng.choice([f"{utterance.text}x", self.choose_utterance()[2].text])),
            origins,
        )

    def edit_boundaries(self):
        recording, index, utterance, origins = self.choose_utterance()
        start, end = (round(time + self.rng.uniform(-0.1, 0.1), 3) for time in (utterance.start, utterance.end))
        recording[index] = (
            edit_utterance(utterance, start=start, end=end, text=utterance.text + self.rng.choice(["", "y"])),
            origins,
        )

    def edit_split_utterance(self):
        recording, index, utterance, origins = self.choose_utterance()
        if utterance.duration > 2 and len(origins) == 1:
            middle = round(utterance.start + utterance.duration * self.rng.uniform(0.3, 0.7), 3)
            first = edit_utterance(utterance, end=middle, text=f"{utterance.text} first")
            recording[index : index + 1] = (
                (first, origins),
                (edit_utterance(utterance, start=middle, text=f"{utterance.text} 2"), origins),
            )

    def edit_merge_utterances(self):
        recording, index, utterance, origins = self.choose_utterance()
        if index + 1 < len(recording):
            following, following_origins = recording.pop(index + 1)
            merged = edit_utterance(utterance, end=following.end, text=f"{utterance.text} {following.text}")
            recording[index] = merged, origins | following_origins

    def edit_utterance_speaker(self):
        recording, index, utterance, origins = self.choose_utterance()
        recording[index] = edit_utterance(utterance, speaker=self.choose_utterance()[2].speaker), origins

    def edit_speaker_name(self):
        old_name, new_name = self.choose_utterance()[2].speaker, self.generate_name()
        for recording in self.recordings:
            recording[:] = [
                (replace(utterance, speaker=new_name) if utterance.speaker == old_name else utterance, origins)
                for utterance, origins in recording
            ]

    def edit_file_name(self):
        name = f"{self.generate_name()}.wav"
        self.transform_recording(lambda utterance: edit_utterance(utterance, recording=name, path=f"/data/{name}"))

    def edit_time_origin(self):
        shift = self.rng.uniform(1, 9)
        self.transform_recording(
            lambda utterance: edit_utterance(
                utterance, start=round(utterance.start + shift, 3), end=round(utterance.end + shift, 3)
            )
        )


@pytest.mark.parametrize("same_text", ["together", "anywhere"])
@pytest.mark.parametrize("hold_out", HOLD_OUTS)
@pytest.mark.parametrize("seed", range(3))
def test_random_edits_move_no_utterance_and_leak_nothing(seed, hold_out, same_text):
    editor, first_splits, hold_outs = CorpusEditor(seed), {}, set()
    for _ in range(15):
        utterances = [utterance for utterance, _ in editor.utterances]
        try:
            result = run_split(utterances, hold_out=hold_out, same_text=same_text)
        except StorianError as error:
            assert "Restore their recordings" in str(error)
        else:
            splits = get_splits(result.corpus)
            assert splits.keys() | get_exclusion_reasons(result.corpus).keys() == {
                utterance.id for utterance in utterances
            }
            assert len(splits) > 0.75 * len(utterances)
            for utterance, origins in editor.utterances:
                for origin in origins if utterance.id in splits else ():
                    assert first_splits.setdefault(origin, splits[utterance.id]) == splits[utterance.id]
            hold_outs.add(result.hold_out)
            attributes = {"recordings": ["recording"], "speakers": ["speaker"]}.get(result.hold_out, [])
            for attribute in attributes + ["text"] * (same_text == "together"):
                assert is_in_one_split(result.corpus, attribute)
            assert run_split(utterances, hold_out=hold_out, same_text=same_text).corpus == result.corpus
        for _ in range(3):
            editor.apply_random_edit()
    assert len(hold_outs) == 1
