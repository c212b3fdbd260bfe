"""Open-set language identification on the base model's encoder states.

Each language's profile is fitted on its own audio alone, so adding a language changes no other profile.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from storian.audio.constants import SAMPLE_RATE, Waveform
from storian.audio.segmentation import split_at_min_energy
from storian.models.factory import load_recognizer
from storian.models.memory import map_in_batches
from storian.models.whisper.decoder import IncrementalDecoder
from storian.models.whisper.recognizer import WhisperRecognizer
from storian.models.whisper.window import SAMPLES_PER_FRAME, count_speech_frames

BASE_ROUTE = 0  # languages are numbered from 1
FEATURE_LAYER_COUNT = 4  # evenly spaced through the encoder
COVARIANCE_SHRINKAGE = 0.1  # toward the diagonal
# Beyond these durations, a clip's mean state has no lower variance, and its language probabilities are no more exact.
MEAN_SATURATION_SECONDS, LANGUAGE_SATURATION_SECONDS = 6.0, 8.0
LANGUAGE_COMPONENT_WEIGHT = 0.5  # in the outlier score, where the mean of the layers' components has the weight 1
MIN_RELATIVE_FRAME_POWER = 1e-3  # of a speech frame, relative to the clip's 90th percentile
FOLD_COUNT, MAX_CLIPS_PER_FOLD = 5, 40
# The outlier threshold accepts at least these fractions of a language's validation clips and of all its held-out clips.
VALIDATION_ACCEPTANCE_RATE, HELD_OUT_ACCEPTANCE_RATE = 0.99, 0.95
EPSILON = 1e-4
# The tensor name of each field of `LanguageProfile` in a stored run. These names must not change.
PROFILE_TENSOR_NAMES = {
    "mean": "centre",
    "covariance": "spread",
    "language_probabilities": "tags",
    "duration_range": "lengths",
    "duration_coefficients": "usual",
    "residual_std": "scale",
    "outlier_threshold": "furthest",
}


@dataclass(frozen=True)
class RouterFeatures:
    layer_means: Tensor  # (clips, layers, hidden size): the mean encoder state over the speech frames
    language_probabilities: Tensor  # (clips, Whisper's language tokens)
    durations: Tensor  # (clips,), in seconds

    def __len__(self) -> int:
        return len(self.durations)

    def __getitem__(self, rows: Tensor | slice) -> "RouterFeatures":
        return RouterFeatures(self.layer_means[rows], self.language_probabilities[rows], self.durations[rows])


class RouterFeatureExtractor:
    def __init__(self, pretrained_directory: Path) -> None:
        base_model = load_recognizer(pretrained_directory, window="short", trainable=False)
        assert isinstance(base_model, WhisperRecognizer)
        self.base_model = base_model

    @torch.no_grad()
    def extract_features(self, clips: Iterable[Waveform]) -> RouterFeatures:
        """Of a clip that is longer than the encoder window, only the first piece is used."""
        model = self.base_model
        max_samples = int(model.max_clip_seconds * SAMPLE_RATE)
        first_pieces = (clip[slice(*split_at_min_energy(clip, max_samples)[0])] for clip in clips)
        rows = map_in_batches(self._extract_batch, first_pieces, lambda clip: model.estimate_decoding_bytes(len(clip)))
        layer_means, language_probabilities, durations = zip(*rows, strict=True)
        columns = torch.stack(layer_means), torch.stack(language_probabilities), torch.tensor(durations)
        return RouterFeatures(*(column.cpu().double() for column in columns))

    def _extract_batch(self, clips: list[Waveform]) -> list[tuple[Tensor, Tensor, float]]:
        """Return each clip's mean encoder states, language token probabilities and duration."""
        model, layer_outputs = self.base_model, list[Tensor]()
        language_weight = model.decoder.get_output_weight()[list(model.tokenizer.language_token_ids.values())]
        with model.use_autocast():
            encoder_output = model.encode_audio(clips, layer_outputs)
            start_tokens = torch.full((len(clips),), model.tokenizer.start_token_id, device=language_weight.device)
            decoder_states = IncrementalDecoder(model.decoder, encoder_output).decode_step(start_tokens)
        layer_indices = {
            -(-len(layer_outputs) * number // FEATURE_LAYER_COUNT) - 1 for number in range(1, FEATURE_LAYER_COUNT + 1)
        }
        packed_states = torch.stack([layer_outputs[index] for index in sorted(layer_indices)])
        layer_means = [
            states[:, _find_speech_frames(clip)].mean(1)
            for states, clip in zip(packed_states.split(encoder_output.packing.lengths, 1), clips, strict=True)
        ]
        language_probabilities = (model.decoder.module.layer_norm(decoder_states) @ language_weight.T).softmax(-1)
        durations = (max(len(clip), 1) / SAMPLE_RATE for clip in clips)
        return list(zip(layer_means, language_probabilities, durations, strict=True))


@dataclass(frozen=True)
class LanguageGaussian:
    """A Gaussian for each layer's mean state, whose variance is larger for shorter clips."""

    mean: Tensor  # (layers, hidden size)
    covariance: Tensor  # (layers, hidden size, hidden size)
    language_probabilities: Tensor  # the base model's mean probability of each language token

    @classmethod
    def fit(cls, features: RouterFeatures) -> Self:
        weights = _compute_precision_weights(features)
        mean = torch.einsum("c,clw->lw", weights / weights.sum(), features.layer_means)
        deviations = features.layer_means - mean
        covariance = torch.einsum("c,clv,clw->lvw", weights / len(features), deviations, deviations)
        diagonal = torch.diag_embed(COVARIANCE_SHRINKAGE * covariance.diagonal(dim1=1, dim2=2) + EPSILON**2)
        language_weights = features.durations.clamp(max=LANGUAGE_SATURATION_SECONDS).square()
        language_probabilities = language_weights / language_weights.sum() @ features.language_probabilities
        return cls(mean, (1 - COVARIANCE_SHRINKAGE) * covariance + diagonal, language_probabilities)

    def compute_squared_distances(self, features: RouterFeatures, covariance: Tensor) -> Tensor:
        """Return the squared Mahalanobis distances from the mean under `covariance`, as (clips, layers)."""
        deviations = (features.layer_means - self.mean).permute(1, 2, 0)
        # Not `solve`: MKL's LU factorization fails on a batch of matrices once the thread count has been set.
        distances: Tensor = (deviations * torch.cholesky_solve(deviations, torch.linalg.cholesky(covariance))).sum(1).T
        return distances

    def compute_outlier_components(self, features: RouterFeatures) -> Tensor:
        """Return (clips, layers + 1): each layer's log distance, and the mismatch of the language probabilities."""
        distances = self.compute_squared_distances(features, self.covariance)
        layer_components = (distances * _compute_precision_weights(features)[:, None] + EPSILON).log()
        similarity = features.language_probabilities @ (self.language_probabilities.square() + EPSILON)
        return torch.cat([layer_components, -similarity.log()[:, None]], 1)


@dataclass(frozen=True)
class LanguageProfile(LanguageGaussian):
    """Adds an outlier test, from a regression of held-out clips' outlier components on their log duration."""

    duration_range: Tensor  # (2,): durations are clamped to this range, which the regression covers
    duration_coefficients: Tensor  # (2, layers + 1): the intercept and slope of each component
    residual_std: Tensor  # (layers + 1,)
    outlier_threshold: Tensor

    def is_inlier(self, features: RouterFeatures) -> Tensor:
        expected_components = _build_design_matrix(features.durations, self.duration_range) @ self.duration_coefficients
        residuals = self.compute_outlier_components(features) - expected_components
        return _compute_outlier_scores(residuals / self.residual_std) <= self.outlier_threshold

    def save(self, path: Path) -> None:
        save_file({PROFILE_TENSOR_NAMES[field]: tensor.contiguous() for field, tensor in vars(self).items()}, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors = load_file(path)
        return cls(**{field: tensors[name] for field, name in PROFILE_TENSOR_NAMES.items()})


def fit_language_profile(train: RouterFeatures, recordings: list[str], validation: RouterFeatures) -> LanguageProfile:
    """Fit a Gaussian on `train`, and calibrate its outlier test on held-out clips.

    Those are `validation` and cross-validation folds of `train`. The folds are grouped by `recordings`, which names
    each training clip's recording, so that they show how much a new recording may differ.
    """
    gaussian, recording_names = LanguageGaussian.fit(train), sorted(set(recordings))
    if len(recording_names) > 2:
        group_indices = torch.tensor(np.searchsorted(recording_names, recordings))
    else:
        group_indices = torch.arange(len(train))
    clip_folds, held_out_sets = group_indices % FOLD_COUNT, [(gaussian, validation)]
    if len(train) >= FOLD_COUNT:
        for fold in clip_folds.unique():
            fold_gaussian = LanguageGaussian.fit(train[clip_folds != fold])
            held_out_sets.append((fold_gaussian, train[clip_folds == fold][:MAX_CLIPS_PER_FOLD]))
    components = torch.cat([fitted.compute_outlier_components(features) for fitted, features in held_out_sets])
    durations = torch.cat([features.durations for _, features in held_out_sets])

    duration_range = durations.quantile(durations.new_tensor([0.02, 0.98]))
    design_matrix = _build_design_matrix(durations, duration_range)
    coefficients = torch.linalg.pinv(design_matrix) @ components
    residuals = components - design_matrix @ coefficients
    residual_std = residuals.std(0, correction=0) + EPSILON
    outlier_scores = _compute_outlier_scores(residuals / residual_std)
    outlier_threshold = torch.maximum(
        outlier_scores[: len(validation)].quantile(VALIDATION_ACCEPTANCE_RATE, interpolation="higher"),
        outlier_scores.quantile(HELD_OUT_ACCEPTANCE_RATE, interpolation="higher"),
    )
    return LanguageProfile(
        **vars(gaussian),
        duration_range=duration_range,
        duration_coefficients=coefficients,
        residual_std=residual_std,
        outlier_threshold=outlier_threshold,
    )


def select_routes(profiles: list[LanguageProfile], features: RouterFeatures) -> list[int]:
    """Return, for each clip, the number of the nearest profile, or BASE_ROUTE if the clip is an outlier of it.

    Distances use the mean of all profiles' covariances.
    """
    pooled_covariance = torch.stack([profile.covariance for profile in profiles]).mean(0)
    distances = [profile.compute_squared_distances(features, pooled_covariance).sum(1) for profile in profiles]
    nearest_indices = torch.stack(distances).argmin(0)
    is_inlier = torch.stack([profile.is_inlier(features) for profile in profiles]).gather(0, nearest_indices[None])[0]
    return torch.where(is_inlier, nearest_indices + 1, BASE_ROUTE).tolist()


def _find_speech_frames(clip: Waveform) -> list[int]:
    """Return the indices of the frames that are not pauses, whose proportion depends on how the clip was segmented."""
    frame_count = max(count_speech_frames(len(clip)), 1)
    frames = np.pad(clip, (0, frame_count * SAMPLES_PER_FRAME - len(clip))).reshape(frame_count, -1)
    power = np.square(frames).mean(1)
    return np.flatnonzero(power >= MIN_RELATIVE_FRAME_POWER * np.quantile(power, 0.9)).tolist()


def _compute_precision_weights(features: RouterFeatures) -> Tensor:
    """Return the relative inverse variance of each clip's mean state."""
    return features.durations.clamp(max=MEAN_SATURATION_SECONDS).sqrt()


def _build_design_matrix(durations: Tensor, duration_range: Tensor) -> Tensor:
    log_durations = durations.clamp(duration_range[0], duration_range[1]).log()
    return torch.stack([torch.ones_like(durations), log_durations], 1)


def _compute_outlier_scores(standardized_residuals: Tensor) -> Tensor:
    return standardized_residuals[:, :-1].mean(1) + LANGUAGE_COMPONENT_WEIGHT * standardized_residuals[:, -1]
