"""The manifest file format, and the exclusion reasons."""

import json

import pytest

from storian.corpus.manifest import (
    Corpus,
    CorpusStats,
    Exclusion,
    ExclusionReason,
    Recording,
    write_exclusions,
)
from storian.corpus.utterance import LabelSource, Utterance

# A manifest file as release 0.3.0 writes it.
RELEASE_MANIFEST = {
    "utterances": [
        {
            **{"id": "a_00000200-1000", "recording": "a.wav", "start": 0.2, "end": 1.0, "speaker": "AA"},
            **{"text": "zela", "path": "/data/a.wav", "given": "test", "to_end": True, "gap": 0.3},
            **{"sound": "0123", "split": "test"},
        }
    ],
    "left_out": [{"what": "XX1-002", "reason": "item is not open", "detail": "Closed"}],
    "survey": {
        "tiers": {"a.eaf": {"tx": "Zela"}},
        "lines_read": {"test": 1},
        "untranscribed_seconds": None,
        "marks": {":": [1, "ta:o"]},
        "languages": {"erk": 0.8},
        "access": {"a.wav": ["XX1-001", "Open"]},
    },
    "audio": "audio/abcd",
    "origin": "4567",
}


@pytest.fixture
def release_manifest_path(tmp_path):
    path = tmp_path / "release.json"
    path.write_text(json.dumps(RELEASE_MANIFEST))
    return path


def test_manifest_of_release_0_3_0_loads_with_defaults_for_new_fields(release_manifest_path):
    utterance = Utterance(
        "a_00000200-1000",
        "a.wav",
        0.2,
        1.0,
        "AA",
        "zela",
        "/data/a.wav",
        predefined_split="test",
        extends_to_end=True,
        gap_seconds=0.3,
        audio_digest="0123",
        split="test",
    )
    stats = CorpusStats(
        tier_samples={"a.eaf": {"tx": "Zela"}},
        annotation_counts={"test": 1},
        punctuation_marks={":": [1, "ta:o"]},
        seconds_by_language={"erk": 0.8},
        access_conditions={"a.wav": ["XX1-001", "Open"]},
    )
    exclusion = Exclusion("XX1-002", ExclusionReason.ITEM_NOT_OPEN, "Closed")
    assert Corpus.load(release_manifest_path) == Corpus([utterance], [exclusion], stats, "audio/abcd", "4567")
    assert Corpus.load_utterances(release_manifest_path) == [utterance]
    assert CorpusStats.load(release_manifest_path) == stats
    assert Corpus.read_input_digest(release_manifest_path) == "4567"


def test_saved_manifest_keeps_the_keys_of_release_0_3_0(release_manifest_path, tmp_path):
    Corpus.load(release_manifest_path).save(tmp_path / "saved.json")
    stored = json.loads((tmp_path / "saved.json").read_text())
    assert stored["utterances"][0].items() >= RELEASE_MANIFEST["utterances"][0].items()
    assert stored["survey"].items() >= RELEASE_MANIFEST["survey"].items()
    assert all(stored[key] == RELEASE_MANIFEST[key] for key in ("left_out", "audio", "origin"))


def test_round_trip_restores_recordings_label_sources_and_enum_members(tmp_path):
    corpus = Corpus(
        [Utterance("a", "a.wav", 0.0, 1.0, "", "zela", label_source=LabelSource.MODEL, confidence=0.75)],
        [Exclusion("b.wav", ExclusionReason.RECORDING_UNTRANSCRIBED)],
        recordings=[Recording("a.wav", "/data/a.wav", True, 3.5), Recording("b.wav", "/data/b.wav", False)],
    )
    corpus.save(tmp_path / "corpus.json")
    loaded = Corpus.load(tmp_path / "corpus.json")
    assert loaded == corpus
    assert loaded.utterances[0].label_source is LabelSource.MODEL
    assert loaded.exclusions[0].reason is ExclusionReason.RECORDING_UNTRANSCRIBED


def test_input_digest_of_a_missing_or_truncated_manifest_is_empty(tmp_path):
    assert Corpus.read_input_digest(tmp_path / "corpus.json") == ""
    (tmp_path / "corpus.json").write_text('{"origin": "45')
    assert Corpus.read_input_digest(tmp_path / "corpus.json") == ""


def test_exclusion_csv_has_the_text_of_each_reason(tmp_path):
    path = tmp_path / "left-out" / "nafsan.csv"
    write_exclusions(path, [Exclusion("XX1-002", ExclusionReason.ITEM_NOT_OPEN, "Closed")])
    assert path.read_text() == "what,reason,detail\nXX1-002,item is not open,Closed\n"


@pytest.mark.parametrize("attribute", ["text", "speaker", "recording"])
@pytest.mark.parametrize("source", ["train", "validation", "test", "pinned", "listed"])
def test_leakage_reason_names_the_attribute_and_the_source(attribute, source):
    assert ExclusionReason.for_leakage(attribute, source).startswith(f"same {attribute} as a {source} ")
