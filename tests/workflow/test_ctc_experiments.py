"""One small study of the CTC methods, through Snakemake."""

import jiwer
import pytest

from tests.support.studies import Study, get_run_target

pytestmark = pytest.mark.slow

# An LSTM whose blank logit is too large for one epoch to overcome.
BLANK_PLUGIN = """
from storian import Method
from storian.models.alphabet import BLANK_ID

class PreferBlank(Method):
    def prepare(self, recognizer, stage):
        recognizer.weights()["lm_head.bias"].data[BLANK_ID] = 30
"""
COMPARED_METHODS = ["hubert", "lstm", "hubert-scratch", "hubert+lm", "blank"]


@pytest.fixture(scope="module")
def study(tmp_path_factory, random_whisper, random_encoder_factory):
    study, encoder = Study(tmp_path_factory.mktemp("ctc-experiments"), random_whisper), str(random_encoder_factory())
    (study.directory / "words.txt").write_text("kata mita\n")
    (study.directory / "blank.py").write_text(BLANK_PLUGIN)
    study.settings |= {
        "languages": {"a": {"path": "field notes/it's a", "extra_text": "words.txt"}},
        "training": {"epochs": 1},
        "methods": {
            "hubert": {"model": encoder, "layers": 2},
            "hubert-scratch": {"model": encoder},
            "blank": {"base": "lstm", "plugin": "blank.py"},
        },
        "experiments": {
            "recognizers": {"language": "a", "methods": COMPARED_METHODS},
            "transfer": {"methods": ["hubert", "full"]},
            "drift": {"methods": ["hubert", "full"]},
        },
    }
    trained_methods = [run_name.partition(".")[0] for run_name in study.run().trained_runs]
    assert trained_methods == ["blank", "full", "hubert-scratch", "hubert", "lstm"]
    return study


def test_recognizers_table_has_each_methods_settings_and_error_rate(study):
    rows = {row["method"]: row for row in study.read_table("recognizers")}
    assert list(rows) == COMPARED_METHODS
    columns = ("optimizer", "learning_rate", "batch_size", "patience", "stop_on", "epochs", "window", "tag")
    assert [rows["hubert"][column] for column in columns] == ["adam", "0.001", "8", "5", "loss", "1", "", ""]
    assert rows["hubert"]["model"] == study.settings["methods"]["hubert"]["model"]
    for method, row in rows.items():
        utterances = study.read_hypotheses(f"{method}.a.all.seed0", "a")
        references, hypotheses = ([utterance[key] for utterance in utterances] for key in ("reference", "hypothesis"))
        assert float(row["cer"]) == pytest.approx(100 * jiwer.cer(references, hypotheses))
    assert len(study.read_table("examples")) == 2 * len(rows)


def test_run_that_emits_only_blanks_scores_100_and_is_flagged(study):
    (row,) = [row for row in study.read_table("recognizers") if row["method"] == "blank"]
    assert (row["cer"], row["wer"], row["first_letter_wrong"]) == ("100.0", "100.0", "100.0")
    assert "blank" in row["notes"] and row["notes"] == "; ".join(study.read_run_record("blank.a.all.seed0")["warnings"])
    assert "(blank)" in (study.results_directory / "tables" / "examples.md").read_text("utf-8")


def test_encoder_is_compared_with_whisper_and_only_its_trained_layers_drift(study):
    assert [row["method"] for row in study.read_table("transfer")] == ["base", "hubert", "full"]
    rows = [row for row in study.read_table("drift") if row["method"] == "hubert"]
    assert {row["stack"] for row in rows} == {"encoder"}
    assert [float(row["drift"]) > 0 for row in rows] == [False, True, True]


def test_new_extra_text_trains_nothing_and_held_out_lines_are_removed(study):
    run_name = "hubert+lm.a.all.seed0"
    held_out_texts = [row["text"] for row in study.read_split("a") if row["split"] != "train"]
    with study.modify_temporarily() as modified_study:
        (study.directory / "words.txt").write_text("\n".join(["tuka", "mata", *map(str.upper, held_out_texts)]))
        result = modified_study.run(*(get_run_target(f"{method}.a.all.seed0") for method in COMPARED_METHODS))
        assert (result.trained_runs, result.get_jobs("train_run")) == ([], [run_name])
        counts = study.read_run_record(run_name)["language_model"]
        assert (counts["training_lines"], counts["extra_lines"], counts["extra_lines_removed"]) == (16, 2, 4)
