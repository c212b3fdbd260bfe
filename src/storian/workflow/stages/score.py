"""Normalise a model's hypotheses like the transcripts, and count their errors."""

from dataclasses import asdict
from typing import Any

from storian.config.run_spec import BASE_MODEL_NAME
from storian.config.sections import TextNormalizationConfig
from storian.corpus.manifest import Corpus
from storian.corpus.utterance import Utterance
from storian.metrics.error_rates import count_errors
from storian.metrics.evaluation import EvaluationResult, UtteranceResult
from storian.store.paths import StudyPaths
from storian.store.run_record import RunRecord
from storian.text.normalization import normalize_text
from storian.utils.atomic_files import read_json
from storian.utils.csv_writer import write_csv


def main(
    paths: StudyPaths,
    run: str,
    language: str,
    model: str,
    run_ids: dict[str, str] | None,
    is_reference: bool,
    metric: str,
    normalization: dict[str, Any],
) -> None:
    """`run_ids` has the `data_id` and `group_id` of a trained run, and is None for a base model."""
    decoded = read_json(paths.get_decoded_path(run, language))
    normalization_config = TextNormalizationConfig(**normalization)
    test_utterances = Corpus.load(paths.get_split_path(language)).get_split("test")
    hypotheses = [decoded["hypotheses"][utterance.id] for utterance in test_utterances]
    results = [
        _score_utterance(utterance, hypothesis, normalization_config)
        for utterance, hypothesis in zip(test_utterances, hypotheses, strict=True)
    ]
    record = RunRecord.load(paths.get_run_record_path(run)) if run_ids else None
    fields: dict[str, Any] = (
        _get_training_fields(record) | run_ids if record and run_ids else {"method": BASE_MODEL_NAME}
    )
    fields["tag"] = "detected" if decoded["tag"] is None else decoded["tag"]
    columns, rows = ["id", "reference", "hypothesis"], list(map(asdict, results))

    if record and record.routes:
        # Route 0 is the base model. Route -1 means that the chunks of an utterance took different routes.
        route_names = [BASE_MODEL_NAME, *record.routes, "several"]
        routes = [hypothesis["route"] for hypothesis in hypotheses]
        columns.append("route")
        rows = [row | {"route": route_names[route]} for row, route in zip(rows, routes, strict=True)]
        correct_route = 0
        if language in record.routes:
            correct_route, fields["tag"] = record.routes.index(language) + 1, "routed"
        fields["routed_rightly"] = 100 * routes.count(correct_route) / len(routes)

    write_csv(paths.get_hypotheses_path(run, language), columns, rows)
    EvaluationResult(
        run=run,
        model=model,
        tested_on=language,
        is_reference=is_reference,
        metric=metric,
        window=decoded["window"],
        utterances=results,
        **fields,
    ).save(paths.get_score_path(run, language))


def _score_utterance(
    utterance: Utterance, hypothesis: dict[str, Any], normalization: TextNormalizationConfig
) -> UtteranceResult:
    text = normalize_text(hypothesis["text"], normalization)
    errors = count_errors(utterance.text, text)
    return UtteranceResult(
        utterance.id, utterance.recording, utterance.speaker, utterance.text, text, hypothesis["looped"], errors
    )


def _get_training_fields(record: RunRecord) -> dict[str, Any]:
    """Return the fields of EvaluationResult that describe a trained run."""
    return {
        "key": record.key,
        "method": record.method,
        "language": record.language,
        "after": " ".join(record.after),
        "hours": record.hours,
        "budget": record.budget,
        "seed": record.settings.seed,
        "updated_weights": record.updated_weights,
        "validation_cer": record.validation_cer,
        "warnings": "; ".join(record.warnings),
    }
