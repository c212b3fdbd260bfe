"""`extra_text` in a sequence, a routed run and a `+lm` run, with the stages run in this process."""

import shutil
from pathlib import Path

import pytest

from storian.decoding import ctc_lm_tuning
from storian.decoding.factory import load_speech_decoder
from storian.export.convert import export_model
from storian.methods import joint_search_tuning
from storian.store.run_record import UNUSED_TEXT_WARNING, RunRecord
from storian.workflow.garbage_collection import list_store_entries
from storian.workflow.preflight import report_unused_keys
from storian.workflow.startup import create_status_resolver
from tests.support.studies import Study
from tests.support.study_runner import StudyRunner

pytestmark = pytest.mark.slow

FIRST_RUN, SECOND_RUN = "recommended.a.all.seed0", "recommended.a.all.then.b.all.seed0"
ROUTED_RUN = "recommended+routed.a.all.seed0"
RUNS = (FIRST_RUN, SECOND_RUN, ROUTED_RUN)


def create_runner(study, text=None, **overrides):
    """Return a runner for the study, in which the language `a` has `text` as its extra text."""
    languages = study.settings["languages"]
    if text is not None:
        (study.directory / "words.txt").write_text(text, "utf-8")
        languages = languages | {"a": languages["a"] | {"extra_text": "words.txt"}}
    study.build_command(languages=languages, **overrides)
    return StudyRunner(study.directory)


def build_records(runner):
    return [RunRecord.load(runner.build_output(runner.paths.get_run_record_path(name))) for name in RUNS]


def list_weight_files(study):
    return {path: path.stat().st_mtime_ns for path in study.directory.glob("results/store/*/model.safetensors")}


@pytest.fixture(scope="module")
def trained_study(tmp_path_factory, random_whisper):
    study = Study(tmp_path_factory.mktemp("extra-text"), random_whisper)
    study.settings["experiments"] = {
        "sequence": {"order": ["a", "b"], "methods": ["recommended", "recommended+routed"]},
        "transfer": {"methods": ["full"]},
    }
    return study, build_records(create_runner(study))


@pytest.fixture
def study(trained_study, monkeypatch):
    with trained_study[0].modify_temporarily() as modified_study:
        monkeypatch.chdir(modified_study.directory)
        yield modified_study
        monkeypatch.undo()


def get_held_out_texts(study, language):
    return [row["text"] for row in study.read_split(language) if row["split"] != "train"]


def build_word_list(study):
    return "\n".join(word for text in get_held_out_texts(study, "a") for word in sorted(text.split(), reverse=True))


def set_baseline_cer(monkeypatch, cer):
    """A random model's error rates are arbitrary, so the tests decide the comparison with the run's own search."""
    retune_search = joint_search_tuning.retune_search

    def retune_against_baseline(recognizer, datasets, baseline_cer, directory):
        return retune_search(recognizer, datasets, cer, directory)

    monkeypatch.setattr(joint_search_tuning, "retune_search", retune_against_baseline)


def test_useful_text_changes_every_search_and_no_weights(study, trained_study, monkeypatch):
    set_baseline_cer(monkeypatch, 1e6)
    weight_files, (first_baseline, second_baseline, routed_baseline) = list_weight_files(study), trained_study[1]
    text = "\n".join([build_word_list(study), get_held_out_texts(study, "a")[0], get_held_out_texts(study, "b")[0]])
    runner = create_runner(study, text)
    first, second, routed = build_records(runner)
    assert list_weight_files(study) == weight_files
    assert (first.weights_key, second.weights_key) == (first_baseline.key, second_baseline.key)
    assert not {first.key, second.key, routed.key} & {first_baseline.key, second_baseline.key, routed_baseline.key}
    assert [record.extra_text.sources[0]["removed"] for record in (first, second)] == [1, 2]
    for directory in (Path("results/s/runs", SECOND_RUN), Path("results/s/runs", ROUTED_RUN, "languages/1")):
        search = load_speech_decoder(directory, directory, "whisper", "short", "auto").search
        assert search.weights.to_json() == RunRecord.load(directory / "run.json").extra_text.search["weighing"]
    assert runner.decode_test_split(ROUTED_RUN, "a")
    assert all(entry.used_by for entry in list_store_entries() if entry.entry_type in ("run", "tuned"))

    export_model(Path("results/s/runs", FIRST_RUN), export_directory := Path("exported"), "transformers")
    assert not [path for path in export_directory.rglob("*") if path.name.startswith(("word_model", "language_model"))]
    assert "further texts" in (export_directory / "README.md").read_text("utf-8")

    # The study's directory restores the store, and the runs without the text are then exactly the original ones.
    shutil.rmtree("results/store")
    resolver = create_status_resolver(runner.plan)
    assert [resolver.get_status(runner.plan.runs[name]).reason for name in RUNS[:2]] == [None, None]
    assert [record.to_json() for record in build_records(create_runner(study))] == [
        record.to_json() for record in trained_study[1]
    ]
    assert not list(study.directory.glob("results/**/word_model.json"))


@pytest.mark.parametrize("is_foreign", [True, False])
def test_text_that_does_not_improve_validation_is_dropped_and_reported(study, trained_study, monkeypatch, is_foreign):
    set_baseline_cer(monkeypatch, 0.0)
    runner = create_runner(study, "xyz zyx\nyxz xzy" if is_foreign else build_word_list(study))
    record = RunRecord.load(runner.build_output(runner.paths.get_run_record_path(FIRST_RUN)))
    assert (record.key, record.validation_cer) == (trained_study[1][0].key, trained_study[1][0].validation_cer)
    assert UNUSED_TEXT_WARNING in record.warnings and (record.extra_text.error_rate is None) == is_foreign
    assert not list(study.directory.glob("results/**/word_model.json"))


@pytest.mark.parametrize("error_rate", [0.0, 1e6])
def test_ctc_method_uses_the_text_only_if_it_improves_validation(study, monkeypatch, error_rate):
    def build_run(text):
        methods = {"lstm": {"training": {"epochs": 1}}}
        runner = create_runner(study, text, methods=methods, experiments={"transfer": {"methods": ["lstm+lm"]}})
        path = runner.build_output(runner.paths.get_run_record_path("lstm+lm.a.all.seed0"))
        return RunRecord.load(path), (path.parent / "language_model.arpa").read_bytes()

    (baseline, baseline_arpa), tune_ctc_search = build_run(None), ctc_lm_tuning.tune_ctc_search
    monkeypatch.setattr(
        ctc_lm_tuning,
        "tune_ctc_search",
        lambda *arguments: tune_ctc_search(*arguments) | {"validation_wer": error_rate},
    )
    record, arpa = build_run(build_word_list(study))
    is_used = error_rate == 0
    assert (record.extra_text.is_used, record.key != baseline.key, arpa != baseline_arpa) == (is_used,) * 3
    assert record.weights_key == baseline.weights_key and (UNUSED_TEXT_WARNING in record.warnings) != is_used


@pytest.mark.parametrize(
    ("methods", "overrides", "expected"),
    [
        (["recommended+routed", "lstm+lm"], {}, ""),
        (["recommended", "full", "headless"], {}, "without a language model: full, headless"),
        (["lora+routed", "lstm"], {}, "languages.a.extra_text is not used, because no method"),
        (["recommended"], {"language_model": {"order": 3}}, "does not change: recommended"),
    ],
)
def test_key_that_a_method_cannot_use_is_reported(study, caplog, methods, overrides, expected):
    runner = create_runner(
        study,
        "mina",
        methods={"headless": {"base": "recommended", "ctc_weight": 0}},
        experiments={"transfer": {"methods": methods}},
        **overrides,
    )
    report_unused_keys(runner.plan)
    assert expected in caplog.text and bool(expected) == bool(caplog.text)
