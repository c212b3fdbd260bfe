"""From annotations of any format to utterances and the list of usable recordings."""

import csv
from pathlib import Path

import numpy as np
import pytest

from storian.audio import durations
from storian.audio.durations import estimate_duration
from storian.config.sections import SourceConfig, SplitConfig
from storian.corpus.loader import read_corpus
from storian.corpus.manifest import (
    ExclusionReason,
    Recording,
)
from storian.corpus.splits.assignment import split_corpus
from storian.corpus.utterance import LabelSource
from storian.errors import StorianError
from tests.support.samples import (
    ANNOTATIONS,
    NORMALIZED_ANNOTATIONS,
    generate_noise,
    list_exclusions,
    list_recordings,
    list_spans,
    read_sample_corpus,
    write_eaf,
    write_item,
    write_mp3,
    write_synthetic_corpus,
    write_wav,
)


def test_recordings_with_the_same_file_name_get_distinct_ids(tmp_path):
    for item in ("001", "002"):
        write_item(tmp_path / item)
    write_wav(tmp_path / "002" / "a.wav", 4)
    corpus = read_sample_corpus(tmp_path)
    assert list_recordings(corpus) == ["001/a.wav", "002/a.wav"]
    assert len({utterance.id for utterance in corpus.utterances}) == 6


def test_markup_is_removed_and_invalid_annotations_are_excluded(tmp_path):
    texts = ["{SPEAKER=AA} zela [laughs] varu", "[[Bislama]]olsem[[end Bislama]] <silence>", "tivo xxx", "[UNK] rem"]
    annotations = [(index, index + 0.5, text) for index, text in enumerate([*texts, "[cough]"])] + [
        (6, 6, "nus"),
        (7, 8.05, "kodi"),
    ]
    write_wav(tmp_path / "a.wav", 8)
    write_eaf(tmp_path / "a.eaf", {"tx": [*annotations, (9, 10, "late")]})
    corpus = read_sample_corpus(tmp_path)
    assert list_spans(corpus) == [(0, 0.5, "zela varu"), (1, 1.5, "olsem"), (7, 8, "kodi")]
    assert {utterance.speaker for utterance in corpus.utterances} == {"AA"}
    assert {reason: len(names) for reason, names in list_exclusions(corpus).items()} == {
        ExclusionReason.UNINTELLIGIBLE_SPEECH: 2,
        ExclusionReason.EMPTY_TEXT: 1,
        ExclusionReason.INVALID_SPAN: 1,
        ExclusionReason.PAST_END_OF_RECORDING: 1,
    }


def test_damaged_recording_and_playlist_are_excluded_as_unreadable(tmp_path):
    write_item(tmp_path, "a")
    for name, content in (("b", "not sound"), ("c", f"ffconcat version 1.0\nfile '{tmp_path / 'a.wav'}'\n")):
        write_item(tmp_path, name)
        (tmp_path / f"{name}.wav").write_text(content)
    corpus = read_sample_corpus(tmp_path)
    assert list_recordings(corpus) == ["a.wav"]
    assert list_exclusions(corpus) == {ExclusionReason.RECORDING_UNREADABLE: ["b.wav", "c.wav"]}


def test_test_only_read_applies_the_limit_to_the_predefined_test_split(tmp_path):
    rows = [
        f"{write_wav(tmp_path / f'{index}.wav', 0.2).name},word,{'test' if index % 2 else 'train'}"
        for index in range(10)
    ]
    (tmp_path / "list.csv").write_text("\n".join(["audio,text,split", *rows]))
    corpus = read_corpus(SourceConfig(path=str(tmp_path), limit=3), test_only=True)
    assert [utterance.predefined_split for utterance in corpus.utterances] == ["test"] * 3
    assert len(corpus.exclusions) == 7


@pytest.mark.parametrize("csv_options", [{}, {"delimiter": ";", "quoting": csv.QUOTE_ALL}])
def test_utterance_ids_stay_pinned_when_the_corpus_grows(tmp_path, csv_options):
    original = split_corpus(
        read_sample_corpus(write_synthetic_corpus(tmp_path, item_count=4)), SplitConfig(hold_out="recordings")
    )
    pins, held_out = {utterance.id: utterance.split for utterance in original.utterances}, original.get_split("test")[0]
    with Path("pins.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, **csv_options).writerows([["Our split"], [], ["ID", "Split"], *pins.items()])
    write_synthetic_corpus(tmp_path, "eops", item_count=4)
    write_item(tmp_path, "again", [(0, 1, held_out.text)])
    write_eaf(tmp_path / "more.eaf", {"default": [(11.85, 12.2, "late")]}, [(held_out.recording, 0)])
    extended = split_corpus(read_sample_corpus(tmp_path), SplitConfig(hold_out="recordings", pinned="pins.csv"))
    assert {utterance.id: utterance.split for utterance in extended.utterances if utterance.id in pins} == pins
    assert [utterance.split for utterance in extended.utterances if utterance.id not in pins] == ["train"] * 40
    assert list(list_exclusions(extended)) == [ExclusionReason.RECORDING_IN_PINNED, ExclusionReason.TEXT_IN_PINNED]
    with pytest.raises(StorianError, match="does not fit this corpus"):
        split_corpus(
            read_sample_corpus(write_synthetic_corpus(tmp_path / "other", "xyz")), SplitConfig(pinned="pins.csv")
        )


def test_annotation_past_an_underestimated_duration_is_retained(tmp_path, monkeypatch):
    write_mp3(tmp_path / "a.mp3", np.concatenate([generate_noise(1), np.zeros(40000)]), has_duration_header=False)
    write_eaf(tmp_path / "a.eaf", {"default": [*ANNOTATIONS, (4.0, 5.0, "late")]})
    monkeypatch.setattr(durations, "estimate_duration", lambda path: 2.95)  # would clamp the third line
    corpus = read_sample_corpus(tmp_path)
    assert list_spans(corpus) == NORMALIZED_ANNOTATIONS
    assert list(list_exclusions(corpus)) == [ExclusionReason.PAST_END_OF_RECORDING]


def test_manifest_lists_readable_recordings_with_and_without_a_transcript(tmp_path):
    write_item(tmp_path / "2023")
    write_item(tmp_path / "2023", "unintelligible", [(0.2, 1.0, "zela xxx")])
    write_wav(tmp_path / "2024" / "a.wav", 2)
    (tmp_path / "damaged.wav").write_text("not audio")
    corpus = read_sample_corpus(tmp_path)
    untranscribed = Recording("2024/a.wav", str(tmp_path / "2024" / "a.wav"), has_transcript=False, duration=2.0)
    assert corpus.recordings == [
        untranscribed,
        Recording("a.wav", str(tmp_path / "2023" / "a.wav"), has_transcript=True, duration=3.5),
        Recording(
            "unintelligible.wav", str(tmp_path / "2023" / "unintelligible.wav"), has_transcript=True, duration=1.5
        ),
    ]
    assert corpus.get_untranscribed_recordings() == [untranscribed]
    assert list_recordings(corpus) == ["a.wav"]


def test_limited_read_opens_only_the_selected_recordings(tmp_path, monkeypatch):
    for stem in "abc":
        write_item(tmp_path, stem, [(0.2, 1.0, f"zela {stem}")])
    write_wav(tmp_path / "untranscribed.wav")
    opened_paths = []

    def record_estimate(path):
        opened_paths.append(str(path))
        return estimate_duration(path)

    monkeypatch.setattr(durations, "estimate_duration", record_estimate)
    corpus = read_sample_corpus(tmp_path, limit=1)
    assert opened_paths == [corpus.utterances[0].path]
    assert len(corpus.recordings) == 4
    assert [recording.path for recording in corpus.recordings if recording.duration is not None] == opened_paths


def test_unchecked_draft_is_excluded_or_labelled_as_model_output(tmp_path):
    write_item(tmp_path)
    write_wav(tmp_path / "b.wav")
    (tmp_path / "b.draft.srt").write_text("1\n00:00:00,200 --> 00:00:01,000\nzela\n")
    corpus = read_sample_corpus(tmp_path)
    assert list_exclusions(corpus)[ExclusionReason.UNCHECKED_DRAFT] == ["b.draft.srt"]
    assert [recording.name for recording in corpus.get_untranscribed_recordings()] == ["b.wav"]
    utterances = read_corpus(SourceConfig(path=str(tmp_path)), include_drafts=True).utterances
    label_sources = {(utterance.recording, utterance.label_source) for utterance in utterances}
    assert label_sources == {("a.wav", LabelSource.HUMAN), ("b.wav", LabelSource.MODEL)}
