import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storian.audio.constants import convert_pcm_to_waveform, convert_waveform_to_pcm
from storian.audio.reader import open_decoded_recording
from tests.support.samples import write_wav

RAMP_SAMPLES = (np.arange(200_000) % 30_000).astype(np.int16)


@pytest.fixture(scope="module")
def ramp_buffer(tmp_path_factory):
    path = write_wav(tmp_path_factory.mktemp("ramp") / "a.wav", samples=RAMP_SAMPLES / 32767)
    with open_decoded_recording(path) as decoded:
        yield decoded.samples


@given(start=st.integers(0, 210_000), length=st.none() | st.integers(1, 150_000))
def test_reading_a_span_equals_slicing_all_samples(ramp_buffer, start, length):
    end = length and start + length
    np.testing.assert_array_equal(ramp_buffer.read_samples(start, end), RAMP_SAMPLES[start:end])


def test_every_pcm_value_survives_conversion_to_a_waveform_and_back():
    samples = np.arange(-32768, 32768).astype(np.int16)
    np.testing.assert_array_equal(convert_waveform_to_pcm(convert_pcm_to_waveform(samples)), samples)
