"""Audio that a study trains on, scores on or excludes is never selected for pseudo-labelling."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from storian.config.sections import ReplayAudioConfig
from storian.corpus.manifest import Corpus, ExclusionReason, UnlabeledAudio
from storian.corpus.unlabeled_audio import select_unlabeled_audio
from storian.errors import StorianError
from tests.support.audio_files import decode_with_ffmpeg
from tests.support.samples import read_sample_corpus, write_crate, write_item, write_wav
from tests.support.studies import DEMO_CORPUS

ENGLISH_CORPUS = DEMO_CORPUS.parent / "synthetic-en"


def test_study_recordings_are_excluded_under_any_name_or_format():
    utterances = read_sample_corpus(ENGLISH_CORPUS).utterances
    paths = [Path(utterance.path) for utterance in utterances]
    Path("replay/closed").mkdir(parents=True)
    shutil.copy(paths[0], "replay/renamed.opus")
    write_wav(Path("replay", f"{paths[1].stem}.wav"), samples=decode_with_ffmpeg(paths[1]) / 32768)
    Path("replay/damaged.wav").write_bytes(b"RIFF")
    write_wav(Path("replay/closed/a.wav"))
    write_crate(Path("replay/closed"), private=True)

    audio = select_unlabeled_audio(ReplayAudioConfig(path=["replay", str(ENGLISH_CORPUS)]), [Corpus(utterances[:3])])
    assert set(audio.recordings) == set(paths[3:])
    assert Counter(exclusion.reason for exclusion in audio.exclusions) == {
        ExclusionReason.ITEM_NOT_OPEN: 1,
        ExclusionReason.RECORDING_DAMAGED: 1,
        ExclusionReason.RECORDING_IN_STUDY: 5,
    }


def test_replay_audio_that_is_entirely_in_the_study_is_rejected():
    with pytest.raises(StorianError, match=rf"nothing can be replayed \({ExclusionReason.RECORDING_IN_STUDY}"):
        select_unlabeled_audio(ReplayAudioConfig(path=str(ENGLISH_CORPUS)), [read_sample_corpus(ENGLISH_CORPUS)])


def test_recording_that_a_corpus_excludes_is_not_selected(tmp_path):
    for stem in "ab":
        write_item(tmp_path, stem)
    write_wav(tmp_path / "usable.wav")
    unlabeled_audio = select_unlabeled_audio(
        ReplayAudioConfig(path=str(tmp_path)), [read_sample_corpus(tmp_path, without_items="a")]
    )
    assert [path.name for path in unlabeled_audio.recordings] == ["usable.wav"]


def test_saved_selection_keeps_its_order_exclusions_and_sources(tmp_path):
    for stem in "abcd":
        write_wav(tmp_path / "audio" / f"{stem}.wav", 1)
    unlabeled_audio = select_unlabeled_audio(ReplayAudioConfig(path=str(tmp_path / "audio"), without_items="d"), [])
    unlabeled_audio.save(tmp_path / "selection.json")
    loaded = UnlabeledAudio.load(tmp_path / "selection.json")
    assert loaded == unlabeled_audio
    assert list(loaded.recordings) == list(unlabeled_audio.recordings)
