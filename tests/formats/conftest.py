import pytest

from tests.support.samples import write_wav


@pytest.fixture
def corpus_directory(tmp_path):
    """A directory with one recording, a.wav, of 7 seconds."""
    write_wav(tmp_path / "a.wav", 7)
    return tmp_path
