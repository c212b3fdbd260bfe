"""Transcription of whole recordings with trained models."""

import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import jiwer
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from storian import Transcriber
from storian.audio.constants import convert_pcm_to_waveform
from storian.config.sections import SourceConfig
from storian.decoding.factory import load_speech_decoder
from storian.export.convert import export_model
from storian.inference.draft_runner import transcribe_files
from storian.inference.trained_model import TrainedModel
from storian.text.normalization import normalize_text
from storian.utils.atomic_files import read_json, write_json
from tests.support.audio_files import decode_file, write_audio
from tests.support.samples import generate_noise, read_sample_corpus, write_crate, write_eaf, write_wav
from tests.support.studies import BIN_DIRECTORY, DEMO_CORPUS

pytestmark = pytest.mark.slow

HELD_OUT_RECORDING = DEMO_CORPUS / "005" / "SYN1-005-A.opus"


@pytest.fixture(scope="module")
def references():
    return read_sample_corpus(HELD_OUT_RECORDING.parent).utterances


@pytest.fixture(scope="module")
def waveform():
    return convert_pcm_to_waveform(decode_file(HELD_OUT_RECORDING)[0])


@pytest.fixture(scope="module")
def transcriber(get_trained_run):
    return Transcriber(get_trained_run("full"))


@pytest.fixture
def short_recording(references, waveform):
    """Write the first three utterances of the held-out recording."""
    return write_wav(Path("a.wav"), samples=waveform[: int(references[2].end * 16000) + 1600])


def join_texts(segments):
    return " ".join(segment.text for segment in segments)


@pytest.mark.parametrize(("gain", "noise_ratio"), [(1, 0), (1 / 50, 0), (1, 0.1)], ids=["clean", "quiet", "noisy"])
def test_whole_recording_is_segmented_and_transcribed(transcriber, references, waveform, gain, noise_ratio):
    samples = gain * waveform + generate_noise(len(waveform) / 16000, level=noise_ratio * waveform.std())
    segments = transcriber.transcribe(write_wav(Path("a.wav"), samples=samples))
    assert jiwer.cer(join_texts(references), join_texts(segments)) < 0.25
    assert 0.7 * len(references) <= len(segments) <= 1.3 * len(references)


def test_quiet_speech_on_track_4_of_8_is_transcribed_like_the_mono_recording(transcriber, waveform):
    speech = waveform[:160_000]
    tracks = [speech / 2000 if index == 3 else generate_noise(10, index, 0.01) for index in range(8)]
    mono_text = join_texts(transcriber.transcribe(write_audio("mono.wav", speech)))
    multitrack_text = join_texts(transcriber.transcribe(write_audio("multitrack.wav", tracks, codec="pcm_f32le")))
    assert mono_text and jiwer.cer(mono_text, multitrack_text) < 0.1


def test_empty_annotations_get_the_text_at_their_time_after_the_time_origin(get_trained_run, references, waveform):
    write_wav(Path("tape.wav"), samples=np.pad(waveform[: int(references[2].end * 16000)], 32_000))
    annotations = [(utterance.start, utterance.end, "") for utterance in references[1:3]]
    write_eaf(Path("story.eaf"), {"tx": annotations}, [("tape.wav", 2000)])
    assert transcribe_files(get_trained_run("full"), SourceConfig(path="story.eaf"), Path("out"), "eaf", False)
    values = ElementTree.parse("out/story.eaf").iterfind("TIER[@TIER_ID='tx']//ANNOTATION_VALUE")
    assert jiwer.cer([utterance.text for utterance in references[1:3]], [value.text for value in values]) < 0.3


def test_command_prints_drafts_and_names_damaged_and_skipped_files(get_trained_run, references, waveform):
    for name in ("truncated.wav", "transcribed.wav", "closed/c.wav"):
        write_wav(Path("in", name), samples=waveform[:320_000])
    Path("in/truncated.wav").write_bytes(Path("in/truncated.wav").read_bytes()[:-320_000])
    Path("in/broken.mp3").write_bytes(b"not audio")
    write_eaf(Path("in/transcribed.eaf"))
    write_crate(Path("in/closed"), "Closed")
    command = [BIN_DIRECTORY / "storian", "transcribe", get_trained_run("full"), "in", "--out=out", "--format=txt"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout.splitlines()) == (1, ["out/truncated.draft.txt"])
    assert "truncated.wav: recording is cut short: 10.00 s were read; its header declares 20.00 s" in result.stderr
    for fragment in ("broken.mp3: ", "transcribed.wav: transcribed.eaf", "item is not open"):
        assert fragment in result.stderr
    assert "Traceback" not in result.stderr
    texts = [line.split("\t")[2] for line in Path("out/truncated.draft.txt").read_text("utf-8").splitlines()]
    assert jiwer.cer(join_texts(utterance for utterance in references if utterance.start < 10), " ".join(texts)) < 0.4


def copy_without_blanks(run_directory):
    """Copy a CTC run and suppress its blank, which a barely trained model emits for every frame."""
    copy = Path(shutil.copytree(run_directory, "run"))
    weights = load_file(copy / "model.safetensors")
    weights["lm_head.bias"][read_json(copy / "config.json")["pad_token_id"]] -= 100
    save_file(weights, copy / "model.safetensors", {"format": "pt"})
    return copy


@pytest.mark.parametrize("method", ["lora", "hubert", "hubert+lm"])
def test_draft_has_the_text_that_the_run_decodes_for_each_span(get_trained_run, short_recording, method):
    run_directory = get_trained_run(method) if method == "lora" else copy_without_blanks(get_trained_run(method))
    assert transcribe_files(run_directory, SourceConfig(path=str(short_recording)), Path("out"), "txt", False)
    rows = [line.split("\t") for line in Path("out/a.draft.txt").read_text("utf-8").splitlines()]
    assert len(rows) >= 3
    waveform, model = convert_pcm_to_waveform(decode_file(short_recording)[0]), TrainedModel.load(run_directory)
    clips = [waveform[round(float(start) * 16000) : round(float(end) * 16000)] for start, end, _ in rows]
    decoder = load_speech_decoder(model.pretrained_directory, run_directory, model.family, model.window, "auto")
    hypotheses = decoder.transcribe(clips, model.language_token)
    expected = [normalize_text(hypothesis.text, model.normalization) for hypothesis in hypotheses]
    assert jiwer.cer(expected, [text for _, _, text in rows]) <= 0.02  # batch order affects rounding


def test_record_with_only_the_fields_of_release_0_1_transcribes_and_exports(get_trained_run, short_recording):
    run_directory = Path(shutil.copytree(get_trained_run("lora"), "run"))
    record = read_json(run_directory / "run.json")
    for key in ("family", "method_id", "model_digest", "algorithm_versions", "stages", "resumed_at_steps"):
        record.pop(key, None)
    del record["data"]["median_seconds"], record["data"]["long_seconds"]
    write_json(run_directory / "run.json", record)
    assert Transcriber(run_directory).transcribe(short_recording)
    export_model(run_directory, Path("exported"), "transformers")
    assert "not recorded" in Path("exported/README.md").read_text("utf-8")
