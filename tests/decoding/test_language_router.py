from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from storian import Transcriber
from storian.decoding.factory import load_speech_decoder
from storian.decoding.language_router import (
    BASE_ROUTE,
    LanguageGaussian,
    LanguageProfile,
    RouterFeatures,
    fit_language_profile,
    select_routes,
)
from storian.errors import StorianError
from storian.export.convert import export_model
from tests.support.speech_examples import load_english_waveform
from tests.support.studies import DEMO_CORPUS


def generate_features(clip_count, mean, language_index, seed):
    """Shorter clips have noisier layer means, as real ones do."""
    generator = torch.Generator().manual_seed(seed)
    durations = 0.5 + 6 * torch.rand(clip_count, generator=generator).double()
    noise = torch.randn(clip_count, 2, 8, generator=generator).double() / durations[:, None, None] ** 0.25
    language_logits = torch.randn(clip_count, 3, generator=generator).double() + 4 * torch.eye(3)[language_index]
    return RouterFeatures(mean + noise, language_logits.softmax(-1), durations)


# The threshold accepts 99 % of validation, but only 95 % of the training folds, which decide it if validation is small.
@pytest.mark.parametrize(("validation_count", "min_accuracy"), [(3, 0.9), (200, 0.95)])
def test_clips_are_routed_to_their_language_and_outliers_to_the_base_model(tmp_path, validation_count, min_accuracy):
    profiles = []
    for language_index, mean in enumerate((0, 3)):
        train = generate_features(200, mean, language_index, seed=0)
        validation = generate_features(validation_count, mean, language_index, seed=1)
        fit_language_profile(train, list("abcd") * 50, validation).save(path := tmp_path / str(language_index))
        profiles.append(LanguageProfile.load(path))
    for expected_route, mean, language_index in ((1, 0, 0), (2, 3, 1), (BASE_ROUTE, -3, 2)):
        routes = select_routes(profiles, generate_features(400, mean, language_index, seed=2))
        assert routes.count(expected_route) >= min_accuracy * 400


@pytest.mark.parametrize(("train_count", "validation_count"), [(1, 1), (4, 1), (5, 2)])
def test_profile_of_very_few_clips_is_finite(train_count, validation_count):
    train, validation = generate_features(train_count, 0, 0, seed=0), generate_features(validation_count, 0, 0, seed=1)
    profile = fit_language_profile(train, ["a"] * train_count, validation)
    assert all(tensor.isfinite().all() for tensor in vars(profile).values())


def test_profile_keeps_its_stored_tensor_names(tmp_path):
    train, validation = generate_features(10, 0, 0, seed=0), generate_features(3, 0, 0, seed=1)
    fit_language_profile(train, ["a"] * 10, validation).save(tmp_path / "profile")
    assert {name: tuple(tensor.shape) for name, tensor in load_file(tmp_path / "profile").items()} == {
        "centre": (2, 8),
        "spread": (2, 8, 8),
        "tags": (3,),
        "lengths": (2,),
        "usual": (2, 3),
        "scale": (3,),
        "furthest": (),
    }


def test_mahalanobis_distances_are_correct_at_real_size_after_setting_the_thread_count():
    layer_means = torch.randn(50, 4, 384, generator=torch.Generator().manual_seed(0)).double()
    features = RouterFeatures(layer_means, torch.ones(50, 1).double(), torch.ones(50).double())
    gaussian, thread_count = LanguageGaussian.fit(features), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        distances = gaussian.compute_squared_distances(features, gaussian.covariance)
    finally:
        torch.set_num_threads(thread_count)
    deviations, precision = (layer_means - gaussian.mean).numpy(), np.linalg.inv(gaussian.covariance.numpy())
    assert distances.numpy() == pytest.approx(np.einsum("clv,lvw,clw->cl", deviations, precision, deviations))


@pytest.mark.slow
def test_routed_run_transcribes_an_unseen_speaker_of_its_language_with_the_adapter(get_trained_run):
    recording = next((DEMO_CORPUS / "005").glob("*.opus"))
    routed_texts, adapter_texts = (
        [segment.text for segment in Transcriber(get_trained_run(method)).transcribe(recording)]
        for method in ("lora+routed", "lora")
    )
    assert np.mean([routed == expected for routed, expected in zip(routed_texts, adapter_texts, strict=True)]) > 0.7


@pytest.mark.slow
def test_routed_run_transcribes_english_with_the_base_model(get_trained_run, whisper_tiny):
    decoder = load_speech_decoder(whisper_tiny, get_trained_run("lora+routed"), "whisper", "short", "auto")
    (hypothesis,) = decoder.transcribe([load_english_waveform(0)], None)
    assert (hypothesis.route, hypothesis.tag) == (BASE_ROUTE, "en")
    assert "rain" in hypothesis.text


@pytest.mark.slow
def test_routed_run_cannot_be_exported(get_trained_run):
    with pytest.raises(StorianError, match="Export one language's"):
        export_model(get_trained_run("lora+routed"), Path("exported"), "transformers")
