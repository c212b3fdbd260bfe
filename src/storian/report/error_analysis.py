"""Error analysis of one evaluation: by speaker, by recording, by character, and in aligned samples."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from storian.metrics.edit_alignment import align_graphemes, count_confusions
from storian.metrics.error_rates import compute_error_rate
from storian.metrics.evaluation import EvaluationResult, UtteranceResult
from storian.report.table import Table

MAX_GROUPS = 30
MAX_CONFUSIONS = 15
SAMPLE_COUNT = 8


@dataclass(frozen=True)
class AlignedSample:
    id: str
    cer: float
    pairs: list[tuple[str, str]]


@dataclass(frozen=True)
class ErrorAnalysis:
    result: EvaluationResult
    tables: dict[str, Table]
    samples: list[AlignedSample]


def analyze_errors(result: EvaluationResult) -> ErrorAnalysis:
    tables = {"Letters confused": _build_confusion_table(result)}
    if any(utterance.speaker for utterance in result.utterances):
        tables["By speaker"] = _build_group_table(
            result, "speaker", lambda utterance: utterance.speaker or "(not named)"
        )
    tables["By recording"] = _build_group_table(result, "recording", lambda utterance: utterance.recording)
    # Evenly spaced by rank, so that the samples represent the whole error distribution.
    ranked = sorted(
        result.utterances, key=lambda utterance: (compute_error_rate([utterance.errors], "cer"), utterance.id)
    )
    indices = dict.fromkeys(round(step * (len(ranked) - 1) / (SAMPLE_COUNT - 1)) for step in range(SAMPLE_COUNT))
    selected = (ranked[index] for index in indices)
    return ErrorAnalysis(
        result,
        tables,
        [
            AlignedSample(
                utterance.id,
                compute_error_rate([utterance.errors], "cer"),
                align_graphemes(utterance.reference, utterance.hypothesis),
            )
            for utterance in selected
        ],
    )


def _build_group_table(
    result: EvaluationResult, attribute: str, get_group_name: Callable[[UtteranceResult], str]
) -> Table:
    groups = defaultdict(list)
    for utterance in result.utterances:
        groups[get_group_name(utterance)].append(utterance.errors)
    ranked = sorted(groups.items(), key=lambda item: (-compute_error_rate(item[1], "cer"), item[0]))
    display_rows = [
        {attribute.capitalize(): name, "Utterances": str(len(errors))}
        | {metric.upper(): f"{compute_error_rate(errors, metric):.1f}" for metric in ("cer", "wer")}
        for name, errors in ranked[:MAX_GROUPS]
    ]
    selection = f"the {MAX_GROUPS} hardest of {len(ranked)}" if len(ranked) > MAX_GROUPS else "hardest first"
    return Table(
        f"Test error in per cent by {attribute}, {selection}. A rate from a few utterances is unreliable.",
        [],
        display_rows,
    )


def _build_confusion_table(result: EvaluationResult) -> Table:
    def format_character(character: str) -> str:
        return {"": "(nothing)", " ": "(space)"}.get(character, character)

    display_rows = [
        {"Transcript": format_character(expected), "Model": format_character(actual), "Times": str(count)}
        for (expected, actual), count in count_confusions(result.utterances).most_common(MAX_CONFUSIONS)
    ]
    return Table("The commonest differences between the transcript and the model.", [], display_rows)
