import threading
from pathlib import Path

import pytest

from storian.store import cache
from storian.store.paths import STORE_DIRECTORY


def create_entry(key, text="contents"):
    return cache.get_or_create_entry(key, lambda directory: (directory / "file").write_text(text))


def test_failed_creation_leaves_no_entry_and_no_partial_file():
    def fail(directory):
        (directory / "partial").touch()
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        cache.get_or_create_entry("key", fail)
    assert not cache.has_entry("key")
    assert not list(cache.UNFINISHED_DIRECTORY.iterdir())


def test_entry_is_created_once():
    assert create_entry("decoded/key", "first") == create_entry("decoded/key", "second")
    assert (STORE_DIRECTORY / "decoded/key/file").read_text() == "first"


def test_creation_removes_the_checkpoint_and_the_work_directory_of_a_killed_job():
    (cache.UNFINISHED_DIRECTORY / "key.work-1").mkdir(parents=True)
    cache.get_checkpoint_path("key").touch()
    cache.get_checkpoint_path("other").touch()
    create_entry("key")
    assert list(cache.UNFINISHED_DIRECTORY.iterdir()) == [cache.get_checkpoint_path("other")]


def test_concurrent_job_waits_for_the_entry_instead_of_creating_it():
    second_job = threading.Thread(target=create_entry, args=("key", "second"))

    def create(directory):
        second_job.start()
        second_job.join(timeout=0.1)
        assert second_job.is_alive()
        (directory / "file").write_text("first")

    entry = cache.get_or_create_entry("key", create)
    second_job.join()
    assert (entry / "file").read_text() == "first"


def test_key_resolves_to_the_first_existing_entry_or_alias_target():
    assert cache.resolve_key("current", ["release"]) == "current"
    cache.write_key_alias("release", "older")
    assert cache.resolve_key("current", ["release"]) == "current"  # the alias's target does not exist
    for key in ("older", "release", "current"):
        create_entry(key)
        assert cache.resolve_key("current", ["release"]) == key


def test_links_replace_the_destination_and_outlive_the_store():
    entry = create_entry("key")
    (entry / "run.json").touch()
    Path("study").mkdir()
    Path("study/stale").touch()
    cache.link_entries(Path("study"), entry)
    assert Path("study/file").samefile(entry / "file")
    STORE_DIRECTORY.rename("elsewhere")
    assert {path.name: path.read_text() for path in Path("study").iterdir()} == {"file": "contents"}
