import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from storian.config.sections import TrainingConfig
from storian.training.augmentation import apply_spec_augment, perturb_speed
from storian.training.data_loader import TrainingDataLoader
from storian.training.noise import NoiseSource, build_noise_bank, compute_rms
from tests.support.samples import generate_noise, make_utterance
from tests.support.training import FakeAudioTable

WINDOW_SAMPLES = 30 * 16000
UTTERANCES = [make_utterance(f"u{index}") for index in range(20)]


def get_augmented_lengths(utterances, seed, epoch, batch_size):
    config = TrainingConfig(noise=0, batch_size=batch_size)
    batches = TrainingDataLoader(utterances, FakeAudioTable(), "mi", config, seed).iter_batches(epoch)
    return {example.text: len(example.samples) for batch in batches for example in batch}


def test_time_shift_depends_only_on_seed_epoch_and_utterance():
    lengths = get_augmented_lengths(UTTERANCES, seed=0, epoch=1, batch_size=2)
    assert get_augmented_lengths(UTTERANCES[:3], seed=0, epoch=1, batch_size=3).items() < lengths.items()
    assert get_augmented_lengths(UTTERANCES, seed=1, epoch=1, batch_size=2) != lengths
    assert get_augmented_lengths(UTTERANCES, seed=0, epoch=2, batch_size=2) != lengths


@pytest.mark.parametrize("seconds", [1, 29.95, 30])
def test_augmented_speech_fits_the_window_at_10_to_30_db_snr(seconds):
    speech = generate_noise(seconds)
    data_loader = TrainingDataLoader(UTTERANCES, FakeAudioTable(speech), "mi", TrainingConfig(noise=1), seed=0)
    for example in next(data_loader.iter_batches(1)):
        assert len(speech) <= len(example.samples) <= WINDOW_SAMPLES
        noise = example.samples[-len(speech) :] - speech
        assert 9.8 < 20 * np.log10(compute_rms(speech) / compute_rms(noise)) < 30.2


@pytest.mark.parametrize(
    ("gap_level", "expected_source"),
    [(0.003, NoiseSource.PAUSES), (0.05, NoiseSource.QUIETEST_WINDOWS), (1e-5, NoiseSource.QUIETEST_WINDOWS)],
)
def test_noise_bank_rejects_gaps_that_are_speech_or_silenced(gap_level, expected_source):
    speech = np.concatenate([generate_noise(1), generate_noise(0.3, level=0.003)])
    audio_table = FakeAudioTable(speech, gap=generate_noise(1, level=gap_level))
    assert build_noise_bank(audio_table, list("abcdefgh")).source == expected_source


@given(st.sampled_from([0.001, 0.3, 29.9, 30]), st.integers(0, 1000))
def test_speed_perturbation_keeps_the_whole_clip_within_the_window(seconds, seed):
    ramp = np.linspace(-1, 1, int(seconds * 16000), dtype=np.float32)
    perturbed = perturb_speed(ramp, 0.1, np.random.default_rng(seed))
    assert 0.9 * len(ramp) - 1 <= len(perturbed) <= min(1.1 * len(ramp), WINDOW_SAMPLES)
    assert perturbed.dtype == np.float32
    # The tolerance allows rounding; a lost sample changes an endpoint by at least 4e-6.
    assert (perturbed[0], perturbed[-1]) == pytest.approx((-1, 1), abs=1e-6)


@given(st.integers(0, 1000))
def test_spec_augment_sets_a_minority_of_features_to_their_mean(seed):
    features = torch.arange(300 * 80.0).reshape(300, 80)
    apply_spec_augment(masked := features.clone(), 1, np.random.default_rng(seed))
    assert 0.4 < (masked == features).float().mean() < 1
    assert (masked[masked != features] == features.mean()).all()
