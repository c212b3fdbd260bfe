"""The model card. It holds statistics and access conditions, and no transcript text."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from storian.config.model_families import MODEL_FAMILIES
from storian.report.renderers import render_markdown
from storian.report.table import Table
from storian.store.paths import StudyPaths
from storian.store.run_record import RunRecord, StageSummary
from storian.utils.logging import logger

WHISPER_USAGE = """\
from transformers import WhisperForConditionalGeneration, WhisperProcessor

processor = WhisperProcessor.from_pretrained(model_directory)
model = WhisperForConditionalGeneration.from_pretrained(model_directory)


def transcribe(samples):
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    tokens = model.generate(features, language="{language_token}", task="transcribe", max_new_tokens={max_new_tokens})
    return processor.decode(tokens[0], skip_special_tokens=True).strip()
"""
CTC_USAGE = """\
from transformers import AutoFeatureExtractor, AutoModelForCTC, AutoTokenizer

extractor = AutoFeatureExtractor.from_pretrained(model_directory)
tokenizer = AutoTokenizer.from_pretrained(model_directory)
model = AutoModelForCTC.from_pretrained(model_directory)


def transcribe(samples):
    logits = model(**extractor(samples, sampling_rate=16000, return_tensors="pt")).logits
    return tokenizer.decode(logits[0].argmax(-1))
"""
FASTER_WHISPER_USAGE = """\
import json

from faster_whisper import WhisperModel

model = WhisperModel(model_directory)
# faster-whisper's default list suppresses punctuation marks that may be letters in this language.
suppress_tokens = json.load(open(f"{{model_directory}}/config.json"))["suppress_ids"]


def transcribe(samples):
    segments, _ = model.transcribe(
        samples, language="{language_token}", beam_size=1, temperature=0, without_timestamps=True,
        suppress_tokens=list(suppress_tokens), max_new_tokens={max_new_tokens},
    )
    return "".join(segment.text for segment in segments).strip()
"""
MAX_NEW_TOKENS_EXPRESSION = "min(440, 20 + len(samples) // 400)"  # 40 tokens per second, which ends repetition loops
STAGES_CAPTION = "In training order."
ERROR_RATES_CAPTION = "Per cent, as Storian decodes it. Expect more errors on unseen speakers and recordings."
CONDITIONS_CAPTION = "A model can reveal speech that it was trained on. Share it only as these conditions allow."
UNRECORDED_CONDITIONS = "not recorded: run the study again, then export"
SCORE_RELATIVE_TOLERANCE = 1e-6  # scores.csv has 8 significant digits


def build_model_card(record: RunRecord, run_directory: Path, format_name: str, has_joint_search: bool) -> str:
    usage = WHISPER_USAGE if record.family == "whisper" else CTC_USAGE
    usage = FASTER_WHISPER_USAGE if format_name == "ctranslate2" else usage
    code = usage.format(language_token=record.settings.language_token, max_new_tokens=MAX_NEW_TOKENS_EXPRESSION)
    validation_row = {"Language": record.language, "Split": "validation", "CER": f"{record.validation_cer:.1f}"}
    blocks = [
        f"---\nlibrary_name: {format_name}\npipeline_tag: automatic-speech-recognition\n---",
        f"# Speech recognition for {', '.join(dict.fromkeys(stage.language for stage in record.stages))}",
        f"Trained from {describe_base_model(record)} with Storian {version('storian')}. "
        "Its output is a draft, for a speaker to check.",
        "## Training speech",
        _render_table(STAGES_CAPTION, list(map(_build_stage_row, record.stages))),
        "## Error rates",
        _render_table(ERROR_RATES_CAPTION, [validation_row, *build_test_rows(record, run_directory)]),
        *([format_decoder_only_notice(record)] if has_joint_search else []),
        *filter(None, [format_extra_text_notice(record)]),
        "## Access conditions",
        _render_table(CONDITIONS_CAPTION, [row for stage in record.stages for row in _build_condition_rows(stage)]),
        "## Use",
        "`model_directory` is the path of this directory, and `samples` is one utterance of up to 30 s: "
        "16 kHz, mono, float32.",
        f"```python\n{code}```",
    ]
    return "\n\n".join(block.strip() for block in blocks) + "\n"


def format_decoder_only_notice(record: RunRecord) -> str:
    cers = record.notes["search"]["validation_cers"]
    return (
        "Storian decodes this run with a CTC head, which transformers and faster-whisper do not have. They use the "
        f"decoder alone, whose validation CER is {cers['greedy']:.1f} where the run's is {cers['joint']:.1f}."
    )


def format_extra_text_notice(record: RunRecord) -> str:
    """Return an empty string unless the run's error rates depend on its `extra_text`."""
    if not record.extra_text or not record.extra_text.is_used:
        return ""
    return (
        "The run's error rates are with a language model of further texts, which is not exported because it quotes "
        f"them. It lowered the validation CER from {record.extra_text.baseline_cer:.1f} to {record.validation_cer:.1f}."
    )


def describe_base_model(record: RunRecord) -> str:
    """A run from scratch may name a model, but uses only its architecture. A local path must not be published."""
    if not MODEL_FAMILIES[record.family].is_pretrained:
        return "random weights"
    return record.model if record.revision else "a local model"


def build_test_rows(record: RunRecord, run_directory: Path) -> list[dict[str, str]]:
    """Return a row for each test set in the study's `scores.csv`. A run outside its study has none."""
    run_directory = run_directory.absolute()
    study_directory = run_directory.parent.parent
    paths, run_name = StudyPaths(study_directory.name, study_directory.parent), run_directory.name
    record_path = paths.get_run_record_path(run_name)
    if not (paths.scores_path.is_file() and record_path.is_file()):
        return []
    scores = [score for score in _read_csv_rows(paths.scores_path) if score["run"] == run_name]
    # scores.csv has no run key, and is rewritten only once every run is scored, so it may describe replaced weights.
    is_current = record_path.stat().st_mtime <= paths.scores_path.stat().st_mtime and all(
        math.isclose(float(score["validation_cer"]), record.validation_cer, rel_tol=SCORE_RELATIVE_TOLERANCE)
        for score in scores
    )
    if scores and not is_current:
        logger.warning(
            "%s is older than this run, so the model card has no test scores. Run the study again, then export.",
            paths.scores_path,
        )
        return []
    rows = []
    for score in sorted(scores, key=lambda score: score["tested_on"]):
        hypotheses_path = paths.get_hypotheses_path(run_name, score["tested_on"])
        size = f" ({len(_read_csv_rows(hypotheses_path))} utterances)" if hypotheses_path.is_file() else ""
        error_rates = {metric.upper(): f"{float(score[metric]):.1f}" for metric in ("cer", "wer")}
        rows.append({"Language": score["tested_on"], "Split": f"test{size}"} | error_rates)
    return rows


def _read_csv_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _render_table(caption: str, rows: list[dict[str, str]]) -> str:
    return render_markdown(Table(caption, [], rows))


def _build_stage_row(stage: StageSummary) -> dict[str, str]:
    row = {"Language": stage.language, "Hours": f"{stage.hours:.2f}"}
    return row | {"Held out for testing": stage.hold_out} if stage.hold_out else row


def _build_condition_rows(stage: StageSummary) -> Iterator[dict[str, str]]:
    items_by_row = defaultdict(list)
    for item, conditions in [("", UNRECORDED_CONDITIONS)] if stage.sources is None else stage.sources:
        items_by_row[stage.language, conditions].append(item)
    for item, conditions in stage.replayed_sources:
        items_by_row[f"replayed with {stage.language}, model-labelled", conditions].append(item)
    for (language, conditions), items in items_by_row.items():
        yield {"Language": language, "Conditions": conditions, "Items": ", ".join(filter(None, items))}
