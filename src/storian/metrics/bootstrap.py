"""Bootstrap confidence intervals and paired tests, resampling both seeds and groups of same-text utterances."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from storian.metrics.evaluation import EvaluationResult
from storian.utils.hashing import compute_digest

REPLICATE_COUNT = 2000
REPLICATES_PER_CHUNK = 100  # bounds the memory of resampling
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class BootstrapEstimate:
    """A statistic for each seed, on the test set and on each bootstrap resample of it.

    The resamples depend only on the test set and the number of seeds, so sums and differences of estimates are paired.
    """

    by_seed: NDArray[np.float64]  # (seeds,)
    resampled: NDArray[np.float64]  # (replicates, seeds)

    @classmethod
    def from_results(cls, results: list[EvaluationResult], metric: str) -> Self:
        """Estimate the error rate `metric` from one result per seed, all on the same test set."""
        reference_digests = [compute_digest(utterance.reference) for utterance in results[0].utterances]
        group_digests, group_indices = np.unique(reference_digests, return_inverse=True)
        counts = np.array(
            [[utterance.errors.get_counts(metric) for utterance in result.utterances] for result in results],
            dtype=np.float64,
        )
        errors = np.stack([np.bincount(group_indices, seed_counts[:, 0]) for seed_counts in counts], axis=1)
        lengths = np.bincount(group_indices, counts[0, :, 1])
        rng = np.random.default_rng(int(compute_digest(group_digests.tolist()), 16))
        resampled = []
        for _ in range(REPLICATE_COUNT // REPLICATES_PER_CHUNK):
            indices = rng.integers(len(group_digests), size=(REPLICATES_PER_CHUNK, len(group_digests)))
            resampled.append(errors[indices].sum(1) / lengths[indices].sum(1, keepdims=True))
        return cls(100 * errors.sum(0) / lengths.sum(), 100 * np.concatenate(resampled))

    @classmethod
    def compute_mean(cls, estimates: list[Self]) -> Self:
        """Average `estimates` elementwise. An estimate with a single seed is broadcast to the others' seeds."""
        by_seed = np.broadcast_arrays(*(estimate.by_seed for estimate in estimates))
        resampled = np.broadcast_arrays(*(estimate.resampled for estimate in estimates))
        return cls(np.mean(by_seed, axis=0), np.mean(resampled, axis=0))

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.by_seed - other.by_seed, self.resampled - other.resampled)

    def to_percentage_of(self, denominator: Self) -> Self:
        """Divide by the mean over seeds of `denominator` on the same resamples, and multiply by 100."""
        resampled_means = denominator.resampled.mean(1, keepdims=True)
        return type(self)(100 * self.by_seed / denominator.mean, 100 * self.resampled / resampled_means)

    @property
    def is_positive(self) -> bool:
        """Whether the mean is positive on every resample, as the denominator of `to_percentage_of` must be."""
        return self.mean > 0 and bool((self.resampled.mean(1) > 0).all())

    @property
    def mean(self) -> float:
        return float(self.by_seed.mean())

    @property
    def std(self) -> float | None:
        """The sample standard deviation over seeds, or None for a single seed."""
        return float(self.by_seed.std(ddof=1)) if len(self.by_seed) > 1 else None

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """The percentile interval at the confidence level 1 − SIGNIFICANCE_LEVEL."""
        low, high = np.quantile(self._resample_seeds(), [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2])
        return float(low), float(high)

    @property
    def p_value(self) -> float | None:
        """The two-sided p-value against zero, or None for a single seed, whose variance is unknown."""
        if (std := self.std) is None:
            return None
        # Two seeds have the same sign half the time by chance, and then so do all their resamples. The difference must
        # therefore also hold when the mean over seeds is drawn from Student's t, which accounts for the small sample.
        seed_count = len(self.by_seed)
        t_samples = np.random.default_rng(seed_count).standard_t(seed_count - 1, REPLICATE_COUNT)
        t_replicates = self.resampled.mean(1) + t_samples * std / np.sqrt(seed_count)
        return max(_compute_two_sided_p_value(self._resample_seeds()), _compute_two_sided_p_value(t_replicates))

    @property
    def is_significant(self) -> bool:
        return (p_value := self.p_value) is not None and p_value < SIGNIFICANCE_LEVEL

    def _resample_seeds(self) -> NDArray[np.float64]:
        """Return each replicate's mean over a bootstrap resample of the seeds."""
        seed_count = len(self.by_seed)
        indices = np.random.default_rng(seed_count).integers(seed_count, size=(REPLICATE_COUNT, seed_count))
        means: NDArray[np.float64] = np.take_along_axis(self.resampled, indices, axis=1).mean(1)
        return means


def _compute_two_sided_p_value(replicates: NDArray[np.float64]) -> float:
    tail_count = min(int((replicates <= 0).sum()), int((replicates >= 0).sum()))
    return min(1.0, 2 * (tail_count + 1) / (len(replicates) + 1))
