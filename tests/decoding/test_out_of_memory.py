import numpy as np
import pytest
import torch

from storian.decoding.batching import InMemoryClip, decode_clips
from storian.errors import StorianError
from tests.support.stub_decoder import SampleCountDecoder


class MemoryLimitedDecoder(SampleCountDecoder):
    def __init__(self, max_batch_size):
        super().__init__()
        self.max_batch_size = max_batch_size

    def transcribe(self, waveforms, language_token):
        if len(waveforms) > self.max_batch_size:
            raise torch.OutOfMemoryError
        return super().transcribe(waveforms, language_token)


CLIPS = [InMemoryClip(np.zeros(sample_count, np.float32)) for sample_count in range(100, 111)]


@pytest.mark.parametrize("max_batch_size", [1, 3])
def test_batch_is_halved_until_it_fits_in_memory(max_batch_size):
    hypotheses = decode_clips(MemoryLimitedDecoder(max_batch_size), CLIPS, "mi")
    assert [hypothesis.text for hypothesis in hypotheses] == [str(clip.num_samples) for clip in CLIPS]


def test_single_clip_that_exceeds_memory_is_a_user_error():
    with pytest.raises(StorianError, match="one utterance"):
        decode_clips(MemoryLimitedDecoder(0), CLIPS, "mi")
