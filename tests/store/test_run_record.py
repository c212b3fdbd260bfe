from pathlib import Path

import pytest

from storian.errors import StorianError
from storian.store.run_record import RUN_FORMAT, ExportRecord, RunRecord
from storian.utils.atomic_files import read_json, write_json
from tests.support.release_study import RESULTS_DIRECTORY, extract_release_study

LORA_RECORD = RESULTS_DIRECTORY / "runs/lora.a.all.seed0/run.json"


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    return extract_release_study(tmp_path_factory.mktemp("release"))


def test_every_record_of_release_0_3_0_is_saved_byte_for_byte(release_directory):
    record_paths = sorted((release_directory / RESULTS_DIRECTORY / "runs").rglob("run.json"))
    assert len(record_paths) > 15
    for path in record_paths:
        RunRecord.load(path).save(Path("run.json"))
        assert Path("run.json").read_bytes() == path.read_bytes(), path


def test_record_of_release_0_1_0_gets_the_missing_fields(release_directory):
    stored = read_json(release_directory / LORA_RECORD)
    for name in ("family", "module", "model_digest", "stages", "resumed_at_steps", "notes"):
        del stored[name]
    stored["data"] = {name: value for name, value in stored["data"].items() if "seconds" not in name}
    stored["data"] |= {"hours": 1.0, "utterances": 900}
    write_json(Path("run.json"), stored)

    record = RunRecord.load(Path("run.json"))
    assert (record.family, record.model_digest, record.notes) == ("whisper", None, {})
    assert (record.data.median_seconds, record.data.long_seconds) == (4.0, 8.0)
    assert [(stage.language, stage.hours, stage.sources) for stage in record.stages] == [("a", 1.0, None)]


def test_export_record_has_the_contents_that_release_0_3_0_exported(release_directory):
    record = RunRecord.load(release_directory / RESULTS_DIRECTORY / "runs/recommended.a.all.seed0/run.json")
    export_path = release_directory / "exported/storian.json"
    assert record.to_export_record().to_json() == read_json(export_path)
    assert ExportRecord.load(export_path).to_json() == read_json(export_path)


def test_record_of_a_later_format_is_rejected():
    write_json(Path("run.json"), {"format": RUN_FORMAT + 1})
    with pytest.raises(StorianError, match="newer Storian"):
        RunRecord.load(Path("run.json"))
