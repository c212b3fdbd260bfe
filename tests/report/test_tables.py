"""Tables over several seeds, built from evaluation results with known error rates."""

import numpy as np
import pytest

from storian.metrics.error_rates import ErrorCounts
from storian.metrics.evaluation import EvaluationResult, UtteranceResult
from storian.report.figures import drift as drift_figure
from storian.report.tables import comparisons, drift, sequence, transfer
from storian.store.paths import StudyPaths
from storian.store.run_record import RunRecord, RunSettings
from storian.utils.atomic_files import write_json

PATHS = StudyPaths("s")
SEEDS = (0, 1, 2)


def save_result(run, tested_on, cer, seed=None):
    """Save 40 utterances of 100 characters with a mean error rate of exactly `cer`."""
    offsets = np.random.default_rng([*run.encode(), *tested_on.encode()]).permutation([-4, 4] * 20)
    utterances = [
        UtteranceResult(f"u{index}", "", "", f"text {index}", "", False, ErrorCounts(int(cer + offset), 100, 1, 10))
        for index, offset in enumerate(offsets)
    ]
    training_fields = {"seed": seed, "hours": 1.0, "budget": "1", "data_id": "a.1h", "group_id": run.rpartition(".")[0]}
    training_fields = {} if seed is None else training_fields
    result = EvaluationResult(
        run, run.partition(".")[0], "m", tested_on, False, "wer", "short", "mi", utterances, **training_fields
    )
    result.save(PATHS.get_score_path(run, tested_on))
    return run, tested_on


def save_seed_results(prefix, tested_on, cers):
    return [save_result(f"{prefix}.seed{seed}", tested_on, cer, seed) for seed, cer in zip(SEEDS, cers, strict=True)]


def test_only_significant_differences_are_marked():
    methods = {"full": (10, 11, 12), "close": (12, 10, 13), "far": (30, 32, 31)}
    ids = [
        save_result("base", "a", 80),
        *(id_ for name, cers in methods.items() for id_ in save_seed_results(f"{name}.a.1h", "a", cers)),
    ]
    table = transfer.build_table(PATHS, ids)
    assert [(row["cer"], row["cer_sd"]) for row in table.rows[:2]] == [(80, None), pytest.approx((11, 1))]
    assert [row["CER"].suffix.strip() for row in table.display_rows] == ["", "‡", "‡", "†‡"]
    gaps = {
        (row["method"], row["rival"]): row for row in comparisons.build_table(PATHS, ids).rows if row["metric"] == "cer"
    }
    assert len(gaps) == 6
    assert [pair for pair, row in gaps.items() if not row["significant"]] == [("close", "full")]
    assert gaps["far", "full"]["gap"] == pytest.approx(20)


def test_backward_and_forward_transfer_in_a_sequence_that_repeats_a_language():
    order = ["a", "b", "c", "a"]
    errors = [{"a": 10, "b": 70}, {"a": 40, "b": 20, "c": 50}, {"a": 50, "b": 30, "c": 10}, {"a": 8, "b": 44, "c": 26}]
    for language in "abc":
        save_result("base", language, 80)
    for stage, stage_errors in enumerate(errors):
        for language, cer in stage_errors.items():
            save_seed_results(f"m.{stage}", language, [cer - 1, cer, cer + 1])
    runs = [[f"m.{stage}.seed{seed}" for stage in range(4)] for seed in SEEDS]
    rows = sequence.build_table(PATHS, order, [], [{"method": "m", "base": "base", "seeds": runs}]).rows
    last_stage = {row["tested_on"]: row["cer"] for row in rows if row["stage"] == 4}
    summaries = {"average error": 26, "backward transfer": (-24 - 16) / 2, "forward transfer": (10 + 30) / 2}
    assert last_stage == pytest.approx(errors[-1] | summaries)


def test_drift_is_scaled_per_seed_and_drawn_with_its_standard_deviation(monkeypatch):
    settings = RunSettings.model_construct(training={"window": "short"})
    record = RunRecord.model_construct(language="a", method="m", model="m", hours=1.0, budget="1", settings=settings)
    monkeypatch.setattr(RunRecord, "load", lambda path: record)
    curves = {"m.a.1h.seed0": [0.1, 0.2, 0.3], "m.a.1h.seed1": [0.2, 0.6, 0.4]}
    for run, curve in curves.items():
        write_json(PATHS.get_drift_path("drift", run), [{"language": "a", "stacks": {"encoder": curve}}])
    rows = drift.build_table(PATHS, "drift", [list(curves)]).rows
    assert [row["min_max"] for row in rows] == pytest.approx([0, 0.75, 0.75])
    unscaled_panel = drift_figure.draw_figure(rows, "encoder").axes[1]
    assert list(unscaled_panel.lines[0].get_ydata()) == pytest.approx([0.15, 0.4, 0.35])
    assert unscaled_panel.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        0.4 + np.std([0.2, 0.6], ddof=1)
    )
