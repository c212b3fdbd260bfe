"""A `recommended` run of whisper-tiny: its stored search and its export."""

from pathlib import Path

import pytest

from storian import Transcriber
from storian.audio.table import AudioTable
from storian.config.sections import TextNormalizationConfig
from storian.corpus.manifest import Corpus
from storian.decoding.factory import load_speech_decoder
from storian.export.convert import export_model
from storian.metrics.error_rates import compute_error_rate, count_errors
from storian.store.paths import StudyPaths
from storian.store.run_record import RunRecord
from storian.text.ngram_training import ARPA_FILE
from storian.training.validation import compute_validation_metrics
from tests.support.samples import read_sample_corpus
from tests.support.studies import DEMO_CORPUS

pytestmark = pytest.mark.slow


@pytest.fixture
def run_directory(get_trained_run):
    return get_trained_run("recommended+replay")


def test_joint_search_has_a_lower_validation_cer_than_greedy_decoding(run_directory):
    record = RunRecord.load(run_directory / "run.json")
    cers = record.notes["search"]["validation_cers"]
    assert cers["joint"] <= cers["without_ngrams"] and record.validation_cer < cers["greedy"]


def test_record_counts_the_replayed_clips_by_language(run_directory):
    assert RunRecord.load(run_directory / "run.json").notes["replay_audio"]["clips_by_tag"]["en"] >= 8


@pytest.mark.parametrize("is_trained_language", [True, False])
def test_stored_run_uses_the_joint_search_only_for_its_training_language(run_directory, is_trained_language):
    record, paths = RunRecord.load(run_directory / "run.json"), StudyPaths("s", run_directory.parents[2])
    utterances = Corpus.load(paths.get_split_path("zelmo")).get_split("validation")
    audio_table = AudioTable(paths.get_audio_directory("zelmo"))
    decoder = load_speech_decoder(run_directory, run_directory, "whisper", "short", "auto", is_trained_language)
    metrics = compute_validation_metrics(decoder, utterances, audio_table, "mi", TextNormalizationConfig(), [])
    expected_cer = record.validation_cer if is_trained_language else record.notes["search"]["validation_cers"]["greedy"]
    assert metrics["cer"] == pytest.approx(expected_cer, abs=0.5)


def test_export_keeps_the_ctc_head_and_omits_the_ngram_model(run_directory):
    export_model(run_directory, export_directory := Path("exported"), "transformers")
    model_card = (export_directory / "README.md").read_text("utf-8")
    greedy_cer = RunRecord.load(run_directory / "run.json").notes["search"]["validation_cers"]["greedy"]
    assert f"validation CER is {greedy_cer:.1f}" in model_card and "model-labelled" in model_card
    assert not (export_directory / ARPA_FILE).exists()
    utterances = read_sample_corpus(DEMO_CORPUS / "005").utterances
    segments = Transcriber(export_directory).transcribe(utterances[0].path)
    reference = " ".join(utterance.text for utterance in utterances)
    hypothesis = " ".join(segment.text for segment in segments)
    assert compute_error_rate([count_errors(reference, hypothesis)], "cer") < 30
