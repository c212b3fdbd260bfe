"""Aggregate evaluation results over seeds, and format them as table columns and cells."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from storian.metrics.bootstrap import BootstrapEstimate
from storian.metrics.evaluation import EvaluationResult
from storian.report.table import EstimateCell, Row
from storian.store.paths import StudyPaths

METRICS = ("cer", "wer")
SIGNIFICANCE_MARKS = {"first": "†", "base": "‡"}
SIGNIFICANCE_NOTE = (
    " Significant differences (paired test, p < 0.05, uncorrected) are marked: † from the first method, ‡ from base."
)
ROUTING_NOTE = " A routed method selects each utterance's model from its audio. Its routing accuracy is in parentheses."


class AggregatedResult:
    """The results of one method, trained on one dataset and evaluated on one corpus, for all seeds."""

    def __init__(self, seed_results: list[EvaluationResult]) -> None:
        self.seed_results = sorted(seed_results, key=lambda result: result.seed or 0)
        self.first = self.seed_results[0]

    @cached_property
    def estimates(self) -> dict[str, BootstrapEstimate]:
        return {metric: BootstrapEstimate.from_results(self.seed_results, metric) for metric in METRICS}

    @property
    def is_base(self) -> bool:
        return self.first.seed is None

    @property
    def data_id(self) -> str:
        """Identifies the training data. It is empty for a base model."""
        return self.first.data_id

    def build_run_columns(self) -> Row:
        keys = ("hours", "budget", "method", "model", "window", "tag")
        return {key: getattr(self.first, key) for key in keys} | {
            "seeds": None if self.is_base else len(self.seed_results)
        }

    def build_note_columns(self) -> Row:
        mean_loop_count = sum(result.loop_count for result in self.seed_results) / len(self.seed_results)
        notes: Row = {
            "loops": mean_loop_count,
            "notes": "; ".join(dict.fromkeys(result.warnings for result in self.seed_results if result.warnings)),
        }
        routing_accuracies = [
            result.routed_rightly for result in self.seed_results if result.routed_rightly is not None
        ]
        return notes | (
            {"routed_rightly": sum(routing_accuracies) / len(routing_accuracies)} if routing_accuracies else {}
        )


def load_results(paths: StudyPaths, evaluations: Iterable[tuple[str, str]]) -> list[AggregatedResult]:
    groups = defaultdict(list)
    for id_ in evaluations:
        result = EvaluationResult.load(paths.get_score_path(*id_))
        groups[result.group_id or result.run, result.tested_on].append(result)
    return list(map(AggregatedResult, groups.values()))


def get_baselines(result: AggregatedResult, results: list[AggregatedResult]) -> dict[str, dict[str, BootstrapEstimate]]:
    """Return the baseline estimates of `result`: the first method's on the same data, and its base model's."""
    if result.is_base:
        return {}
    same_corpus = [candidate for candidate in results if candidate.first.tested_on == result.first.tested_on]
    first_method = next(candidate for candidate in same_corpus if candidate.data_id == result.data_id)
    base_model = next(
        (candidate for candidate in same_corpus if candidate.is_base and candidate.first.model == result.first.model),
        None,
    )
    return ({} if first_method is result else {"first": first_method.estimates}) | (
        {"base": base_model.estimates} if base_model else {}
    )


def build_estimate_columns(name: str, estimate: BootstrapEstimate) -> Row:
    low, high = estimate.confidence_interval
    return {name: estimate.mean, f"{name}_sd": estimate.std, f"{name}_low": low, f"{name}_high": high}


def build_error_rate_columns(
    estimates: dict[str, BootstrapEstimate], baselines: dict[str, dict[str, BootstrapEstimate]]
) -> Row:
    row: Row = {}
    for metric, estimate in estimates.items():
        row |= build_estimate_columns(metric, estimate)
        for baseline in SIGNIFICANCE_MARKS:
            difference = estimate - baselines[baseline][metric] if baseline in baselines else None
            row[f"{metric}_p_{baseline}"] = difference and difference.p_value
            row[f"{metric}_differs_from_{baseline}"] = difference and difference.is_significant
    return row


def format_number(value: float, signed: bool = False, digits: int = 2) -> str:
    return f"{value:{'+' if signed else ''}z.{digits}f}".replace("-", "−")


def format_estimate(row: Row, metric: str, signed: bool = False) -> EstimateCell:
    deviation = "" if row[f"{metric}_sd"] is None else f" ± {row[f'{metric}_sd']:.2f}"
    low, high = (format_number(row[f"{metric}_{end}"], digits=1) for end in ("low", "high"))
    marks = "".join(
        mark for baseline, mark in SIGNIFICANCE_MARKS.items() if row.get(f"{metric}_differs_from_{baseline}")
    )
    routing_accuracy = "" if row.get("routed_rightly") is None else f" ({row['routed_rightly']:.1f} %)"
    suffix = f"{routing_accuracy} {marks}".rstrip()
    return EstimateCell(f"{format_number(row[metric], signed)}{deviation}", f"[{low}, {high}]", suffix)


def format_hours(row: Row) -> str:
    return f"{row['hours']:.2f} (all)" if row["budget"] == "all" else str(row["budget"])


def format_parameter_count(parameter_count: int) -> str:
    return f"{parameter_count / 1e6:.1f}M" if parameter_count >= 1e5 else f"{parameter_count:,}"


def format_caption_notes(rows: list[Row], has_marks: bool = True) -> str:
    """Return the end of a caption, which explains seeds, confidence intervals, significance marks and models."""
    seed_count = max(row["seeds"] or 0 for row in rows)
    models = dict.fromkeys(row["model"] for row in rows)
    methods_by_model = (
        f"{model} ({', '.join(dict.fromkeys(row['method'] for row in rows if row['model'] == model))})"
        for model in models
    )
    notes = (
        f"Each value is the mean ± standard deviation over {seed_count} seeds, with a 95 % bootstrap confidence "
        "interval." + SIGNIFICANCE_NOTE * has_marks
        if seed_count > 1
        else "Brackets give a 95 % bootstrap confidence interval over the test set. With one seed, no difference is "
        "marked as significant."
    )
    if any(row.get("routed_rightly") is not None for row in rows):
        notes += ROUTING_NOTE
    base_note = " Base is the model before fine-tuning." if any(row["seeds"] is None for row in rows) else ""
    return f"{notes}{base_note} Model: {'; '.join(methods_by_model if len(models) > 1 else models)}."
