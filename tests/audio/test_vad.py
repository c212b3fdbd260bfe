import subprocess
import sys

import numpy as np
import pytest

from storian.audio.reader import open_decoded_recording
from storian.audio.vad import BLOCK_FRAMES, FRAME_SAMPLES, compute_speech_probabilities, detect_speech
from tests.support.audio_files import load_speech, write_audio


@pytest.mark.slow
def test_probabilities_equal_those_of_the_silero_package():
    """Storian calls the package's ONNX file directly, so it depends on that file's path, inputs and outputs."""
    import torch

    thread_count = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(thread_count)  # the import sets it to 1
    waveform = load_speech(40)[: 1100 * FRAME_SAMPLES]
    expected = load_silero_vad(sequence=True).audio_forward(waveform)
    assert expected.min() < 0.1 < 0.9 < expected.max()
    np.testing.assert_array_equal(compute_speech_probabilities(waveform), expected)


def test_thread_count_does_not_change_the_output():
    with open_decoded_recording(write_audio("a.wav", load_speech(40))) as decoded:
        serial, parallel = detect_speech(decoded.samples, 1), detect_speech(decoded.samples, 3)
    assert len(serial.speech_probabilities) == 1250 > BLOCK_FRAMES
    np.testing.assert_array_equal(parallel.speech_probabilities, serial.speech_probabilities)
    np.testing.assert_array_equal(parallel.frame_powers, serial.frame_powers)


def test_vad_and_the_modules_that_model_code_uses_import_neither_torch_nor_av():
    script = (
        "import sys, numpy, storian.audio.segmentation, storian.audio.table, storian.audio.vad as vad;"
        "vad.compute_speech_probabilities(numpy.zeros(512, 'f4'));"
        "print(sorted({'torch', 'av'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
