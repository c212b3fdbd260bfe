"""`storian transcribe`, with a decoder that transcribes each clip as its sample count."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from storian import Transcriber
from storian.config.sections import SourceConfig
from storian.corpus.manifest import ExclusionReason
from storian.errors import StorianError
from storian.inference.draft_planner import SkipReason, plan_drafts
from storian.inference.draft_runner import transcribe_files
from storian.utils.atomic_files import write_json
from tests.support.audio_files import load_speech
from tests.support.samples import read_sample_corpus, write_crate, write_eaf, write_wav
from tests.support.stub_decoder import SampleCountDecoder

MODEL_DIRECTORY = Path("model")
EMPTY_ANNOTATIONS = [(0.5, 2.0, ""), (2.0, 4.0, "")]


@pytest.fixture(autouse=True)
def decoder(monkeypatch):
    """Create an export in MODEL_DIRECTORY that loads as the returned decoder."""
    record = {
        "format": 1,
        "family": "whisper",
        "settings": {"tag": "mi", "spelling": {}, "training": {}},
        "data": {"hours": 1, "utterances": 1800, "median_seconds": 2, "long_seconds": 4},
    }
    write_json(MODEL_DIRECTORY / "storian.json", record)
    stub = SampleCountDecoder()
    monkeypatch.setattr("storian.inference.transcriber.load_trained_decoder", lambda model: stub)
    return stub


def write_speech(path):
    return write_wav(Path(path), samples=load_speech(6))


def write_drafts(path, output_directory="out", format_name="eaf", model_directory=MODEL_DIRECTORY, **source_settings):
    source = SourceConfig(path=str(path), **source_settings)
    return transcribe_files(model_directory, source, Path(output_directory), format_name, include_transcribed=False)


def list_drafts():
    return sorted(path.relative_to("out").as_posix() for path in Path("out").rglob("*") if path.is_file())


def read_annotations(path):
    elements = ElementTree.parse(path).iterfind("TIER/ANNOTATION/*")
    return {element.get("ANNOTATION_ID"): (element.attrib, element[0].text) for element in elements}


@pytest.fixture
def mixed_directory():
    """Create the directory `in`, which has two recordings to draft and one for each reason to skip."""
    for name in ("2019/a b.wav", "2020/a b.wav", "transcribed.wav", "drafted.wav", "closed/c.wav"):
        write_speech(f"in/{name}")
    write_eaf(Path("in/transcribed.eaf"))
    write_crate(Path("in/closed"), "Closed")
    Path("in/broken.mp3").write_bytes(b"not audio")
    Path("out").mkdir()
    Path("out/drafted.eaf").write_text("my corrections")


def test_plan_gives_a_reason_for_each_skipped_file(mixed_directory):
    Path("in/broken.eaf").write_text("<ANNOTATION_DOCUMENT>")
    plan = plan_drafts(SourceConfig(path="in"), Path("out"), ".eaf", include_transcribed=False)
    assert [job.name for job in plan.jobs] == ["2019/a b.wav", "2020/a b.wav", "broken.mp3"]
    assert {skipped.reason: skipped.what for skipped in plan.skipped} == {
        SkipReason.FAILED: "broken.eaf",
        SkipReason.HAS_TRANSCRIPT: "transcribed.wav",
        SkipReason.DRAFT_EXISTS: "drafted.wav",
        ExclusionReason.ITEM_NOT_OPEN: "in-closed",
    }


def test_output_mirrors_the_input_directories_and_an_unreadable_file_fails_alone(mixed_directory, capsys):
    assert not write_drafts("in")
    assert capsys.readouterr().out.splitlines() == ["out/2019/a b.eaf", "out/2020/a b.eaf"]
    descriptor = ElementTree.parse("out/2019/a b.eaf").find("HEADER/MEDIA_DESCRIPTOR")
    assert Path("out/2019", descriptor.get("RELATIVE_MEDIA_URL")).samefile("in/2019/a b.wav")


def test_rerun_writes_only_the_missing_drafts(mixed_directory):
    write_drafts("in")
    Path("out/2020/a b.eaf").unlink()
    os.utime("out/2019/a b.eaf", (0, 0))
    write_drafts("in")
    assert list_drafts() == ["2019/a b.eaf", "2020/a b.eaf", "drafted.eaf"]
    assert Path("out/2019/a b.eaf").stat().st_mtime == 0
    assert Path("out/drafted.eaf").read_text() == "my corrections"


def test_recordings_that_share_batches_get_the_text_of_their_own_clips():
    for name, start in (("a", 0), ("b", 6), ("c", 12)):
        write_wav(Path(f"in/{name}.wav"), samples=load_speech(6, start)[:-7])  # not a whole number of milliseconds
    assert write_drafts("in", format_name="Text")
    assert list_drafts() == ["a.draft.txt", "b.draft.txt", "c.draft.txt"]
    for name in list_drafts():
        rows = [list(map(float, line.split("\t"))) for line in Path("out", name).read_text().splitlines()]
        assert rows and rows[-1][1] <= 5.999
        assert [text for _, _, text in rows] == [round((end - start) * 16000) for start, end, _ in rows]


def test_segment_at_the_length_limit_has_zero_confidence_and_one_without_text_is_omitted(decoder):
    transcriber, path = Transcriber(MODEL_DIRECTORY), write_wav(Path("a.wav"), samples=load_speech())
    segment_count = len(transcriber.transcribe(path))
    decoder.overrides = [{"text": ""}, {"hit_length_limit": True}]
    assert sorted(segment.confidence for segment in transcriber.transcribe(path)) == [0] + [0.75] * (segment_count - 2)


def test_empty_annotations_are_filled_in_a_copy_that_preserves_everything_else():
    write_wav(Path("in/tape.wav"), samples=np.pad(load_speech(6), 32_000))
    annotations = [(0.0, 1.0, "Mine & <kept>"), (1.0, 3.0, ""), (3.0, 5.5, ""), (6.8, 7.8, "")]  # the last is silent
    tiers = {
        "ref": [(start, end, f"s.{index:03d}") for index, (start, end, _) in enumerate(annotations)],
        "tx": {"lines": annotations, "parent": "ref"},
        "English": {"lines": [(0, 0, ""), (0, 0, "meaning")], "parent": "tx"},
    }
    elan_path = write_eaf(Path("in/story.eaf"), tiers, [("file:///D:/old/tape.wav", 2000)])
    elan_path.write_text(elan_path.read_text().replace("<TIME_ORDER>", "<!-- a note --><TIME_ORDER>"))
    original_bytes = elan_path.read_bytes()
    assert write_drafts(elan_path)
    assert elan_path.read_bytes() == original_bytes
    assert "<!-- a note -->" in Path("out/story.eaf").read_text()
    original, filled = read_annotations(elan_path), read_annotations("out/story.eaf")
    assert {id_: filled[id_][1] for id_ in original if filled[id_] != original[id_]} == {"tx1": "32000", "tx2": "40000"}
    added = [(attributes["ANNOTATION_REF"], text) for id_, (attributes, text) in filled.items() if id_ not in original]
    assert added == [("tx1", "0.75"), ("tx2", "0.75")]
    assert [utterance.text for utterance in read_sample_corpus("out", audio="in").utterances] == ["mine"]


def test_filled_copy_never_replaces_the_original():
    elan_path = write_eaf(write_speech("in/a.wav").with_suffix(".eaf"), {"default": EMPTY_ANNOTATIONS})
    original_bytes = elan_path.read_bytes()
    assert not write_drafts(elan_path, output_directory="in")
    assert elan_path.read_bytes() == original_bytes


def test_segmented_files_in_a_directory_are_filled_unless_their_tier_is_ambiguous():
    for name, tier_names in (("a", ["default"]), ("b", ["Zelmo", "Dravik"])):
        write_eaf(write_speech(f"in/{name}.wav").with_suffix(".eaf"), dict.fromkeys(tier_names, EMPTY_ANNOTATIONS))
    assert not write_drafts("in")
    assert list_drafts() == ["a.eaf"]
    assert [text for _, text in read_annotations("out/a.eaf").values()] == ["24000", "32000", "0.75", "0.75"]
    assert write_drafts("in", tier="zelmo")
    assert re.findall(r'TIER_ID="([^"]*)"', Path("out/b.eaf").read_text()) == ["Zelmo", "Dravik", "draft-confidence"]


@pytest.mark.parametrize(
    ("model_directory", "path", "format_name", "message"),
    [
        (Path(), "a.wav", "eaf", "of a trained run"),
        (MODEL_DIRECTORY, "a.wav", "srtt", "no format 'srtt'.*'srt'"),
        (MODEL_DIRECTORY, "absent", "eaf", "does not exist"),
        (MODEL_DIRECTORY, "a.eaf", "srt", "Omit --format"),
    ],
)
def test_invalid_argument_raises_a_user_error(model_directory, path, format_name, message):
    write_eaf(write_wav(Path("a.wav")).with_suffix(".eaf"))
    with pytest.raises(StorianError, match=message):
        write_drafts(path, format_name=format_name, model_directory=model_directory)


def test_python_api_transcribes_a_closed_item_only_if_it_is_permitted():
    transcriber, recording = Transcriber(MODEL_DIRECTORY), write_speech("XX1/006/a.wav")
    write_crate(recording.parent, "Closed")
    with pytest.raises(StorianError, match="XX1-006"):
        transcriber.transcribe(recording)
    assert transcriber.transcribe(recording, permitted="XX1-006")
