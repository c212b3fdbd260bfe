"""Needs the open corpora: see docs/development.md."""

import jiwer

from storian.utils.atomic_files import read_json
from tests.support.studies import Study, get_hypotheses_target


def compute_cer(rows):
    return jiwer.cer([row["reference"] for row in rows], [row["hypothesis"] for row in rows])


def test_half_an_hour_of_kichwa_brings_whisper_tiny_under_13_percent_cer(open_corpora, tmp_path):
    study, run_name = Study(tmp_path, "openai/whisper-tiny"), "full.kichwa.0.5h.seed0"
    study.run(
        get_hypotheses_target(run_name, "kichwa"),
        languages={"kichwa": str(open_corpora / "kichwa")},
        split={"hold_out": "utterances", "train": 0.89, "validation": 0.01, "test": 0.1},  # validation only takes time
        training={"epochs": 2, "batch_size": 8},
        experiments={"transfer": {"methods": "full", "hours": 0.5}},
    )
    rows = study.read_hypotheses(run_name, "kichwa")
    assert compute_cer(rows) <= 0.13
    hypotheses = read_json(study.results_directory / "work" / "decoded" / run_name / "kichwa.json")["hypotheses"]
    least_confident_rows = sorted(rows, key=lambda row: hypotheses[row["id"]]["confidence"])[: len(rows) // 10]
    assert compute_cer(least_confident_rows) > 1.5 * compute_cer(rows)
