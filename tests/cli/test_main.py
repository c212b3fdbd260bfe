import csv
import io
import subprocess

import pytest

from tests.support.samples import NORMALIZED_ANNOTATIONS, write_item
from tests.support.studies import BIN_DIRECTORY, REPOSITORY_ROOT


def run_storian(*arguments):
    return subprocess.run([BIN_DIRECTORY / "storian", *arguments], capture_output=True, encoding="utf-8")


def test_inspect_writes_csv_to_stdout_and_exclusions_to_stderr(tmp_path):
    write_item(tmp_path)
    (tmp_path / "b.eaf").write_text("<ANNOTATION_DOCUMENT>")
    process = run_storian("inspect", tmp_path, "--csv")
    header, *rows = csv.reader(io.StringIO(process.stdout))
    assert header == ["recording", "start", "end", "speaker", "text"]
    assert rows == [["a.wav", str(start), str(end), "", text] for start, end, text in NORMALIZED_ANNOTATIONS]
    assert "b.eaf: its XML is broken" in process.stderr


@pytest.mark.parametrize("arguments", [("inspect", "absent"), ("inspect", "."), ("run", "absent.yaml")])
def test_user_error_is_one_line_without_a_traceback(arguments):
    process = run_storian(*arguments)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1)
    assert process.stderr.startswith("Error: ")


def test_demo_archive_is_small_and_its_closed_item_is_excluded():
    archive = REPOSITORY_ROOT / "demo" / "archive"
    assert sum(path.stat().st_size for path in archive.rglob("*") if path.is_file()) < 4e6
    summary = run_storian("inspect", archive / "SYN1").stdout
    assert "Utterances: 200" in summary and "Speakers: 5" in summary and "SYN1-006: Closed" in summary
