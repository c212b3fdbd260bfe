import re
import shutil
import subprocess
from pathlib import Path

import jiwer
import numpy as np
import pytest
from model_card_runner import run_model_card_code

from storian import Transcriber
from storian.audio.table import AudioTable
from storian.errors import StorianError
from storian.export.convert import export_model
from storian.models.factory import load_recognizer
from storian.store.paths import StudyPaths
from storian.utils.atomic_files import read_json, write_json
from storian.workflow.stages import collect
from tests.support.samples import write_wav
from tests.support.studies import BIN_DIRECTORY, read_csv_rows

pytestmark = pytest.mark.slow

FORMAT_BY_METHOD = {"lora": "transformers", "full": "ctranslate2", "hubert": "transformers"}
WHISPER_METHODS = ["lora", "full"]  # the study scores only these


@pytest.fixture(scope="module")
def study_paths(get_trained_run):
    study_directory = get_trained_run("full").parent.parent
    paths = StudyPaths(study_directory.name, study_directory.parent)
    collect.main(paths, [(get_trained_run(method).name, "zelmo") for method in WHISPER_METHODS])
    return paths


@pytest.fixture(scope="module")
def split_rows(study_paths):
    return read_csv_rows(study_paths.get_split_csv_path("zelmo"))


@pytest.fixture(scope="module")
def waveforms(study_paths, split_rows):
    table = AudioTable(study_paths.get_audio_directory("zelmo"))
    return [table.read_waveform(row["id"]) for row in split_rows if row["split"] == "test"][:6]


@pytest.fixture(scope="module")
def export_directories(get_trained_run, study_paths, tmp_path_factory):
    """Export each method's run: the last with the command, into an existing directory."""
    directories = {method: tmp_path_factory.mktemp("export") / "model" for method in WHISPER_METHODS}
    for method, directory in directories.items():
        export_model(get_trained_run(method), directory, FORMAT_BY_METHOD[method])
    directories["hubert"] = tmp_path_factory.mktemp("export")
    command = [BIN_DIRECTORY / "storian", "export", get_trained_run("hubert"), directories["hubert"]]
    subprocess.run([*command, "--format", FORMAT_BY_METHOD["hubert"]], check=True)
    return directories


def compute_cer(references, hypotheses):
    """Prefix each text, since jiwer rejects an empty reference."""
    return jiwer.cer([f"-{text}" for text in references], [f"-{text}" for text in hypotheses])


@pytest.mark.parametrize("method", FORMAT_BY_METHOD)
def test_model_card_code_transcribes_like_the_run(get_trained_run, whisper_tiny, export_directories, waveforms, method):
    base_directory, family = (whisper_tiny, "whisper") if method in WHISPER_METHODS else (None, "encoder")
    # In the export's precision, since rounding may change the argmax.
    recognizer = load_recognizer(base_directory, get_trained_run(method), family=family, precision="fp32")
    expected = [hypothesis.text for hypothesis in recognizer.transcribe(waveforms, "mi")]
    if FORMAT_BY_METHOD[method] == "ctranslate2":
        # faster-whisper pads the features with zeros, not the audio with silence. With 30 s of audio, it pads nothing.
        waveforms = [np.pad(waveform, (0, 480_000 - len(waveform))) for waveform in waveforms]
    assert compute_cer(expected, run_model_card_code(export_directories[method], waveforms)) <= 0.01
    assert not list(export_directories[method].glob("adapter*"))


@pytest.mark.parametrize("method", WHISPER_METHODS)
def test_transcriber_gives_the_same_segments_for_an_export_and_its_run(
    get_trained_run, export_directories, waveforms, method
):
    recording = write_wav(Path("a.wav"), samples=np.concatenate([np.pad(waveform, 8000) for waveform in waveforms]))
    expected = Transcriber(get_trained_run(method)).transcribe(recording)
    segments = Transcriber(export_directories[method]).transcribe(recording)
    assert len(expected) >= len(waveforms)
    assert [(segment.start, segment.end) for segment in segments] == [
        (segment.start, segment.end) for segment in expected
    ]
    assert compute_cer([segment.text for segment in expected], [segment.text for segment in segments]) <= 0.02


@pytest.mark.parametrize("method", FORMAT_BY_METHOD)
def test_model_card_has_the_access_conditions_and_scores(
    get_trained_run, study_paths, split_rows, export_directories, method
):
    model_card, run_directory = (export_directories[method] / "README.md").read_text("utf-8"), get_trained_run(method)
    assert "Closed" in model_card and "SYN1-006" in model_card
    assert re.search(rf"validation\W+{read_json(run_directory / 'run.json')['validation_cer']:.1f}\b", model_card)
    test_count = str(sum(row["split"] == "test" for row in split_rows))
    expected = [
        (test_count, f"{float(row['cer']):.1f}", f"{float(row['wer']):.1f}")
        for row in read_csv_rows(study_paths.scores_path)
        if row["run"] == run_directory.name
    ]
    assert len(expected) == (method in WHISPER_METHODS)
    assert re.findall(r"test \((\d+) utterances\)\W+([\d.]+)\W+([\d.]+)", model_card) == expected


@pytest.mark.parametrize("method", FORMAT_BY_METHOD)
def test_export_has_no_transcript_speaker_name_or_local_path(study_paths, split_rows, export_directories, method):
    directory = export_directories[method]
    text = "".join(path.read_text("utf-8") for path in directory.iterdir() if path.suffix in (".json", ".md"))
    assert not any(row["text"] in text or row["id"] in text for row in split_rows)
    assert str(study_paths.results_directory.parent.parent) not in text
    model_card_words = set(re.findall(r"\w+", (directory / "README.md").read_text("utf-8")))
    assert not {row["speaker"] for row in split_rows} & model_card_words


def test_unsupported_run_is_refused_with_the_setting_to_change(get_trained_run, export_directories):
    extended_run, lstm_run = (Path(shutil.copytree(get_trained_run("lora"), name)) for name in ("extended", "lstm"))
    write_json(extended_run / "added_characters.json", ["ŋ"])
    write_json(lstm_run / "run.json", read_json(lstm_run / "run.json") | {"family": "lstm"})
    for run_directory, format_name, message in (
        (extended_run, "transformers", "without `training.extend_vocabulary`"),
        (extended_run, "ctranslate2", "without `training.extend_vocabulary`"),
        (get_trained_run("hubert"), "ctranslate2", "Use --format transformers"),
        (get_trained_run("hubert+lm"), "transformers", r"without \+lm"),
        (lstm_run, "transformers", "Use the method `hubert`"),
        (export_directories["lora"], "transformers", "is an export already"),
    ):
        with pytest.raises(StorianError, match=message):
            export_model(run_directory, Path("exported"), format_name)
    assert not Path("exported").exists()


def test_directory_with_files_is_not_overwritten(get_trained_run):
    write_json(Path("exported/config.json"), "mine")
    with pytest.raises(StorianError, match="already exists"):
        export_model(get_trained_run("lora"), Path("exported"), "transformers")
    assert read_json(Path("exported/config.json")) == "mine"
