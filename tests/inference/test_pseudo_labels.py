from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from storian.audio.segmentation import SegmentDurations
from storian.audio.table import AudioTable
from storian.corpus.pseudo_label_manifest import PseudoLabelManifest
from storian.corpus.utterance import LabelSource
from storian.errors import StorianError
from storian.inference.pseudo_labels import REJECTED_LABEL_REASON, PseudoLabelOptions, write_pseudo_labels
from tests.support.audio_files import decode_file, load_speech, write_audio
from tests.support.stub_decoder import SampleCountDecoder

OPTIONS = PseudoLabelOptions(SegmentDurations(median_seconds=1, max_seconds=3), max_clip_count=100)


@pytest.fixture
def recordings():
    return {write_audio(f"{name}.wav", load_speech(start=start)): name for name, start in (("a", 0), ("b", 12))}


def list_clip_spans(manifest):
    return [(utterance.recording, utterance.start, utterance.end) for utterance in manifest.utterances]


def test_each_label_is_stored_with_the_samples_that_the_teacher_decoded(recordings, tmp_path):
    manifest = write_pseudo_labels(SampleCountDecoder(), recordings, tmp_path, replace(OPTIONS, language_token="mi"))
    assert PseudoLabelManifest.load(tmp_path) == manifest
    assert {utterance.recording for utterance in manifest.utterances} == {"a", "b"}
    assert manifest.summarize() == {"clips_by_tag": {"mi": len(manifest.utterances)}, "left_out": {}}
    table, samples = AudioTable(tmp_path), {digest: decode_file(path)[0] for path, digest in recordings.items()}
    for utterance in manifest.utterances:
        expected = samples[utterance.recording][round(utterance.start * 16000) : round(utterance.end * 16000)]
        np.testing.assert_array_equal(table.read_waveform(utterance.id) * 32768, expected)
        assert utterance.text == str(len(expected))
        assert (utterance.label_source, utterance.confidence) == (LabelSource.MODEL, 0.75)


def test_recordings_share_the_clip_limit_and_their_digests_seed_the_selection(recordings, tmp_path):
    options = replace(OPTIONS, max_clip_count=3)
    spans = list_clip_spans(write_pseudo_labels(SampleCountDecoder(), recordings, tmp_path, options))
    assert [digest for digest, _, _ in spans] == ["a", "a", "b", "b"]
    renamed = {path.rename(f"new-{path.name}"): digest for path, digest in reversed(recordings.items())}
    assert (
        list_clip_spans(write_pseudo_labels(SampleCountDecoder(), renamed, tmp_path, options)) == spans[2:] + spans[:2]
    )


def test_unusable_labels_and_unreadable_recordings_are_excluded_and_counted(recordings, tmp_path):
    clip_count = len(write_pseudo_labels(SampleCountDecoder(), recordings, tmp_path, OPTIONS).utterances)
    Path("broken.wav").write_bytes(b"not audio")
    teacher = SampleCountDecoder({"text": ""}, {"text": "invalid"}, {"hit_length_limit": True})
    options = replace(OPTIONS, is_valid_label=str.isdigit)
    manifest = write_pseudo_labels(teacher, recordings | {Path("broken.wav"): "c"}, tmp_path, options)
    assert len(manifest.utterances) == clip_count - 3
    (damage_reason,) = set(manifest.exclusion_counts) - {REJECTED_LABEL_REASON}
    assert damage_reason.startswith("broken.wav is damaged")
    assert manifest.exclusion_counts == {damage_reason: 1, REJECTED_LABEL_REASON: 3}


def test_recordings_without_speech_raise_an_error(tmp_path):
    with pytest.raises(StorianError, match="no speech"):
        write_pseudo_labels(SampleCountDecoder(), {write_audio("a.wav", np.zeros(32_000)): "a"}, tmp_path, OPTIONS)
