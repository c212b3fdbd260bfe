import numpy as np
import pytest
from scipy import stats

from storian.metrics.bootstrap import BootstrapEstimate
from storian.metrics.error_rates import ErrorCounts
from storian.metrics.evaluation import EvaluationResult, UtteranceResult

REFERENCE_LENGTHS = np.random.default_rng(0).integers(20, 80, 60)


def estimate_cer(*errors_by_seed, lengths=REFERENCE_LENGTHS, references=None):
    def build_result(error_counts):
        rows = zip(references or range(len(lengths)), error_counts, lengths, strict=True)
        utterances = [
            UtteranceResult("", "", "", str(reference), "", False, ErrorCounts(int(error_count), int(length), 0, 1))
            for reference, error_count, length in rows
        ]
        return EvaluationResult("", "", "", "", False, "cer", "", "", utterances)

    return BootstrapEstimate.from_results(list(map(build_result, errors_by_seed)), "cer")


def generate_errors(seed, error_rate=0.2):
    return np.random.default_rng(seed).binomial(REFERENCE_LENGTHS, error_rate)


def test_single_seed_interval_matches_scipy_percentile_bootstrap():
    def compute_cer(error_counts, lengths):
        return 100 * error_counts.sum() / lengths.sum()

    error_counts = generate_errors(1)
    expected = stats.bootstrap((error_counts, REFERENCE_LENGTHS), compute_cer, paired=True, method="percentile", rng=0)
    estimate = estimate_cer(error_counts)
    assert estimate.mean == pytest.approx(compute_cer(error_counts, REFERENCE_LENGTHS))
    assert estimate.confidence_interval == pytest.approx(tuple(expected.confidence_interval), abs=0.15)


def test_repeated_references_do_not_narrow_the_interval():
    error_counts = generate_errors(1)
    repeated = estimate_cer(
        np.tile(error_counts, 5), lengths=np.tile(REFERENCE_LENGTHS, 5), references=[*range(60)] * 5
    )
    assert repeated.confidence_interval == pytest.approx(estimate_cer(error_counts).confidence_interval)


def test_variance_between_seeds_widens_the_interval():
    low, high = estimate_cer(generate_errors(1, 0.1), generate_errors(2, 0.3)).confidence_interval
    assert low < 12 and high > 28


def test_single_seed_difference_is_never_significant():
    difference = estimate_cer(generate_errors(1, 0.9)) - estimate_cer(generate_errors(2, 0.1))
    assert (difference.p_value, difference.is_significant) == (None, False)


def test_paired_test_detects_a_consistent_difference_despite_overlapping_intervals():
    shared_errors = np.random.default_rng(0).integers(0, 40, 60)
    errors_by_seed = [shared_errors + generate_errors(seed, 0.01) for seed in range(3)]
    better, worse = estimate_cer(*errors_by_seed), estimate_cer(*(error_counts + 1 for error_counts in errors_by_seed))
    assert better.confidence_interval[1] > worse.confidence_interval[0]
    assert (worse - better).is_significant
    assert (better - better).p_value == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed_count", [2, 3])
@pytest.mark.parametrize("seed_std", [0, 0.05])
def test_false_positive_rate_is_within_the_significance_level_with_few_seeds(seed_count, seed_std):
    rng = np.random.default_rng(0)

    def simulate_method():
        return estimate_cer(*(rng.binomial(REFERENCE_LENGTHS, rng.normal(0.3, seed_std)) for _ in range(seed_count)))

    false_positive_count = sum((simulate_method() - simulate_method()).is_significant for _ in range(200))
    assert false_positive_count <= stats.binom.ppf(0.99, 200, 0.05)
