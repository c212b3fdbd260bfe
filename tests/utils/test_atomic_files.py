from pathlib import Path

import pytest

from storian.utils.atomic_files import write_directory_atomic, write_file_atomic


def list_files():
    return sorted(path.as_posix() for path in Path().rglob("*"))


def test_file_is_replaced_only_if_the_block_succeeds():
    path = Path("directory/file")
    with write_file_atomic(path, durable=True) as temporary_path:
        temporary_path.write_text("first")
        assert not path.exists()
    with pytest.raises(OSError, match="disk full"), write_file_atomic(path) as temporary_path:
        temporary_path.write_text("second")
        raise OSError("disk full")
    assert path.read_text() == "first"
    assert list_files() == ["directory", "directory/file"]


def test_directory_appears_only_if_the_block_succeeds():
    with pytest.raises(OSError, match="disk full"), write_directory_atomic(Path("output")) as temporary_directory:
        (temporary_directory / "file").touch()
        raise OSError("disk full")
    assert list_files() == []
    with write_directory_atomic(Path("output")) as temporary_directory:
        (temporary_directory / "file").touch()
        assert not Path("output").exists()
    assert list_files() == ["output", "output/file"]


def test_existing_empty_directory_is_filled_in_place():
    directory = Path("output")
    directory.mkdir()
    inode = directory.stat().st_ino
    with write_directory_atomic(directory, last="a") as temporary_directory:
        for name in "ab":
            (temporary_directory / name).touch()
    assert directory.stat().st_ino == inode
    assert list_files() == ["output", "output/a", "output/b"]


def test_directory_with_contents_is_not_overwritten():
    Path("output").mkdir()
    Path("output/file").write_text("original")
    with pytest.raises(OSError, match="output"), write_directory_atomic(Path("output")) as temporary_directory:
        (temporary_directory / "file").write_text("new")
    assert Path("output/file").read_text() == "original"
