"""A transcript is paired with its own recording or with none."""

import unicodedata
from pathlib import Path

import pytest

from storian.audio import durations
from storian.config.sections import SourceConfig
from storian.corpus.manifest import ExclusionReason
from storian.corpus.transcript_index import TranscriptIndex
from storian.inference.draft_planner import plan_drafts
from tests.support.samples import (
    NORMALIZED_ANNOTATIONS,
    generate_noise,
    list_exclusions,
    list_recordings,
    list_spans,
    read_sample_corpus,
    write_crate,
    write_eaf,
    write_item,
    write_mp3,
    write_wav,
)


def find_recording(root, transcript, links, recordings, **settings):
    """Write the files under `root`, and return the relative path of the recording that `transcript` is paired with."""
    for recording in recordings.split():
        write_wav(root / recording, 3.1)
    write_eaf(root / transcript, media=[(link, 0) for link in links.split()])
    index = TranscriptIndex(SourceConfig(**{"path": str(root)} | settings))
    pair = index.pair_transcripts(index.read_transcripts())[root / transcript]
    return pair and pair[0].relative_to(root).as_posix()


@pytest.mark.parametrize(
    ("transcript", "links", "recordings"),
    [
        ("b.eaf", "file:///x/b.wav", "interview.wav"),
        ("story.eaf", "", "tape.wav"),
        ("story_2.eaf", "", "story.wav"),
        ("tape1.eaf", "file:///x/tape2.wav", "tape1.wav"),
        ("XX1-006-A.eaf", "XX1-006-B.wav", "XX1-006-A.wav"),
        ("2023/ZOOM0001.eaf", "", "2023/ZOOM0002.wav 2024/ZOOM0001.wav"),
        ("2023/story.eaf", "./story.wav", "2023/song.wav 2024/story.wav"),
        ("2023/ZOOM0001.eaf", "file:///D:/2023/ZOOM0001.WAV", "2024/ZOOM0001.wav"),
        ("story.eaf", "", "song.wav 2024/story.wav"),
        ("2023/story.eaf", "", "2023/song.wav story.wav"),
        ("2023/elan/story.eaf", "../audio/story.wav", "2023/audio/song.wav 2024/audio/story.wav"),
        ("elan/2023/story.eaf", "", "audio/2023/song.wav audio/2024/story.wav"),
        ("elan/story.eaf", "", "audio/2023/story.wav audio/2024/story.wav"),
    ],
)
def test_transcript_of_an_absent_recording_is_not_paired(tmp_path, transcript, links, recordings):
    assert find_recording(tmp_path, transcript, links, recordings) is None


@pytest.mark.parametrize(
    ("transcript", "links", "recordings"),
    [
        ("story.eaf", "file:///x/ZOOM0007.WAV", "story.wav song.wav"),
        ("story/transcript.eaf", "", "story/ZOOM0001.wav"),
        ("story/story.eaf", "", "story/ZOOM0001.wav"),
        ("story_final.eaf", "", "story.wav"),
        ("story.eaf", "file:///x/film.mp4", "film.wav story.wav"),
        ("2023/a.eaf", "../2024/ZOOM0001.wav file:///x/ZOOM0001.wav", "2024/ZOOM0001.wav 2023/ZOOM0001.wav"),
        ("2023/a.eaf", "file:///D:/trip/2024/ZOOM0001.wav", "2024/ZOOM0001.wav 2023/ZOOM0002.wav"),
        ("transcripts/ZOOM0001.eaf", "", "2024/ZOOM0001.wav"),
        ("textos/ZOOM0001.eaf", "", "grabaciones/ZOOM0001.wav"),
        ("txt/p225/001.eaf", "", "wav48/p225/001.wav wav48/p226/001.wav"),
        ("ana/story.eaf", "", "disk/story.wav"),
        ("story.eaf", "", "audio/story.wav intro.wav"),
        ("2023/elan/ZOOM0001.eaf", "", "2023/audio/ZOOM0001.wav 2024/audio/ZOOM0001.wav"),
        ("elan/2023/ZOOM0001.eaf", "", "audio/2023/ZOOM0001.wav audio/2024/ZOOM0001.wav"),
        ("old/story.eaf", "", "story.wav"),
        ("elan/story.eaf", "", "wav/story.wav mp3/story.mp3"),
        ("elan/story.eaf", "file:///x/story.mp3", "2024/story.mp3 2023/story.wav"),
    ],
)
def test_transcript_is_paired_with_the_first_recording(tmp_path, transcript, links, recordings):
    assert find_recording(tmp_path, transcript, links, recordings) == recordings.split()[0]


def test_recorder_file_with_a_local_transcript_is_not_paired_from_another_directory(tmp_path):
    write_eaf(tmp_path / "bo" / "ZOOM0001.eaf")
    assert find_recording(tmp_path, "ana/ZOOM0001.eaf", "", "bo/ZOOM0001.wav") is None


def test_recording_under_audio_is_paired_from_a_directory_with_other_recordings(tmp_path):
    settings = {"path": str(tmp_path / "mine"), "audio": str(tmp_path / "disk")}
    recordings = "disk/ZOOM0001.wav mine/ZOOM0002.wav"
    assert find_recording(tmp_path, "mine/ZOOM0001.eaf", "", recordings, **settings) == "disk/ZOOM0001.wav"


@pytest.mark.parametrize(
    ("transcript", "links", "parts", "is_paired"),
    [
        ("XX1-001-ELAN.eaf", "file:///C:/ZOOM0007.WAV", "", True),
        ("XX1-001-ELAN.eaf", "", "XX1-001-A.wav XX1-001-A.mp3", True),
        ("XX1-001-A (1).eaf", "", "XX1-001-A.wav XX1-001-B.wav", True),
        ("XX1-001-ELAN.eaf", "", "XX1-001-A.wav XX1-001-B.wav", False),
        ("XX1-001-B.eaf", "", "", False),
        ("XX1-001-ELAN.eaf", "XX1-002-A.wav", "", False),
        ("XX1-001-A.eaf", "XX1-001-song.wav", "XX1-001-A.wav XX1-001-song.wav", False),
    ],
)
def test_sole_recording_of_an_item_is_paired_unless_another_is_implied(tmp_path, transcript, links, parts, is_paired):
    (item := tmp_path / "XX1" / "001").mkdir(parents=True)
    write_crate(item, hasPart=[{"@id": name} for name in parts.split()])
    assert find_recording(item, transcript, links, "XX1-001-A.wav") == ("XX1-001-A.wav" if is_paired else None)


def test_absent_recording_in_annotation_of_is_not_replaced(tmp_path):
    write_crate(tmp_path, hasPart=[{"@id": "story.eaf", "annotationOf": {"@id": "song.wav"}}])
    assert find_recording(tmp_path, "story.eaf", "", "story.wav") is None


def test_list_row_is_not_paired_with_a_recording_of_another_session(tmp_path):
    for name in ("2023/ZOOM0002.wav", "2023/ana/ZOOM0003.wav", "2024/ZOOM0001.wav"):
        write_wav(tmp_path / name, 1)
    rows = "audio,text\nZOOM0001.wav,zela\nZOOM0002.wav,varu\nZOOM0003.wav,tivo\n"
    (tmp_path / "2023" / "list.csv").write_text(rows)
    assert [utterance.text for utterance in read_sample_corpus(tmp_path).utterances] == ["varu", "tivo"]


def test_one_stem_with_two_durations_is_two_recordings(tmp_path):
    write_item(tmp_path, "b")
    write_mp3(tmp_path / "b.mp3", generate_noise(6))
    assert list_exclusions(read_sample_corpus(tmp_path)) == {ExclusionReason.RECORDING_UNTRANSCRIBED: ["b.mp3"]}
    write_eaf(tmp_path / "song.eaf", {"default": [(0.2, 1.0, "kodi")]}, [("b.mp3", 0)])
    assert [
        (utterance.id, utterance.recording, utterance.text) for utterance in read_sample_corpus(tmp_path).utterances[:2]
    ] == [
        ("b.mp3_00000200-1000", "b.mp3", "kodi"),
        ("b_00000200-1000", "b.wav", NORMALIZED_ANNOTATIONS[0][2]),
    ]


def test_transcript_without_link_is_paired_with_the_format_that_is_long_enough(tmp_path):
    write_wav(tmp_path / "b.wav", 1)
    write_mp3(tmp_path / "b.mp3", generate_noise(3.5))
    write_eaf(tmp_path / "b.eaf")
    corpus = read_sample_corpus(tmp_path)
    assert (list_spans(corpus), list_recordings(corpus)) == (NORMALIZED_ANNOTATIONS, ["b.mp3"])


def test_names_that_differ_in_case_are_two_recordings(tmp_path):
    for name in ("ta", "tA"):
        write_wav(tmp_path / f"{name}.wav", 1)
    if len(list(tmp_path.glob("*.wav"))) == 1:
        pytest.skip("the file system ignores case")
    (tmp_path / "list.csv").write_text("audio,text\nta.wav,zela\ntA.wav,varu\n")
    assert {(utterance.recording, utterance.text) for utterance in read_sample_corpus(tmp_path).utterances} == {
        ("ta.wav", "zela"),
        ("tA.wav", "varu"),
    }


@pytest.mark.parametrize(
    ("paths", "mp3_seconds", "expected"),
    [
        (["."], 3.5, {"b.wav": "b.eaf"}),
        (["."], 6, {"b.wav": "b.eaf", "b.mp3": "b.mp3.eaf"}),
        (["b.mp3", "b.wav"], 6, {"b.wav": "b.eaf", "b.mp3": "b.mp3.eaf"}),
        (["b.mp3"], 6, {"b.mp3": "b.mp3.eaf"}),
    ],
)
def test_each_recording_of_one_stem_gets_a_draft(tmp_path, paths, mp3_seconds, expected):
    write_wav(tmp_path / "b.wav")
    write_mp3(tmp_path / "b.mp3", generate_noise(mp3_seconds))
    plan = plan_drafts(SourceConfig(path=[str(tmp_path / path) for path in paths]), Path("drafts"), ".eaf", False)
    assert {job.recording.name: job.output_path.name for job in plan.jobs} == expected


def test_checked_draft_is_paired_by_the_extension_in_its_name(tmp_path):
    write_wav(tmp_path / "b.wav", 6)
    write_mp3(tmp_path / "b.mp3", generate_noise(3.5))
    (tmp_path / "b.mp3.srt").write_text("1\n00:00:00,200 --> 00:00:01,000\nzela\n")
    assert list_recordings(read_sample_corpus(tmp_path)) == ["b.mp3"]


def test_estimated_duration_does_not_separate_a_copy_from_its_master(tmp_path, monkeypatch):
    write_item(tmp_path)
    write_mp3(tmp_path / "a.mp3", generate_noise(3.5), has_duration_header=False)
    monkeypatch.setattr(durations, "estimate_duration", lambda path: 3.5 if path.suffix == ".wav" else 9.0)
    assert read_sample_corpus(tmp_path).exclusions == []


def test_media_link_takes_precedence_over_the_file_name_and_applies_its_offset(tmp_path):
    write_wav(tmp_path / "a.wav")
    write_wav(tmp_path / unicodedata.normalize("NFD", "Récit 1.WAV"), 5)
    write_eaf(tmp_path / "a.eaf", media=[("file:///x/film.mp4", 9000), ("file:///D:/trip/r%C3%A9cit%201.wav", 1000)])
    corpus = read_sample_corpus(tmp_path)
    assert list_recordings(corpus) == ["Récit 1.WAV"]
    assert [utterance.start for utterance in corpus.utterances] == [1.2, 2.3, 3.4]


def test_lossless_copy_is_preferred_to_the_linked_mp3(tmp_path):
    write_wav(tmp_path / "a.wav")
    (tmp_path / "a.mp3").write_bytes(b"never opened")
    write_eaf(tmp_path / "a.eaf", media=[("a.mp3", 0)])
    corpus = read_sample_corpus(tmp_path)
    assert (list_recordings(corpus), corpus.exclusions) == (["a.wav"], [])


def test_crate_provides_the_recording_and_the_sole_speaker(tmp_path):
    for name in "ab":
        write_wav(tmp_path / f"{name}.wav")
    write_eaf(tmp_path / "story.eaf")
    nodes = [{"@id": "x/story.eaf", "annotationOf": {"@id": "x/b.wav"}}, {"@id": "#p", "name": "AA"}]
    write_crate(tmp_path, nodes=nodes, hasPart=[{"@id": "x/story.eaf"}], speaker={"@id": "#p"})
    assert {(utterance.recording, utterance.speaker) for utterance in read_sample_corpus(tmp_path).utterances} == {
        ("b.wav", "AA")
    }


def test_missing_recording_is_not_replaced_by_that_of_another_item(tmp_path):
    for item in ("001", "002"):
        write_item(tmp_path / item, "audio")
        write_crate(tmp_path / item)
    (tmp_path / "002" / "audio.wav").unlink()
    assert list_exclusions(read_sample_corpus(tmp_path)) == {ExclusionReason.RECORDING_NOT_FOUND: ["002/audio.eaf"]}


@pytest.mark.parametrize("is_directory_missing", [False, True])
def test_missing_clip_is_not_replaced_by_that_of_another_speaker(tmp_path, is_directory_missing):
    write_wav(tmp_path / "ana" / "1.wav")
    if not is_directory_missing:
        write_wav(tmp_path / "bo" / "2.wav")
    (tmp_path / "list.csv").write_text("audio,text\nana/1.wav,zela\nbo/1.wav,varu\n")
    corpus = read_sample_corpus(tmp_path)
    assert [utterance.text for utterance in corpus.utterances] == ["zela"]
    assert list_exclusions(corpus)[ExclusionReason.RECORDING_NOT_FOUND] == ["list.csv line 3"]
