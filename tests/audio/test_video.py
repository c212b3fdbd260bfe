"""The audio stream of a video is decoded on the timeline of the video."""

import av
import numpy as np

from storian.audio.durations import estimate_duration
from storian.audio.reader import iter_audio_chunks
from tests.support.samples import generate_noise


def test_audio_that_starts_after_the_video_is_padded_to_the_video_timeline(tmp_path):
    with av.open(path := tmp_path / "a.mov", "w") as container:
        video, audio = container.add_stream("mjpeg", 1, width=16, height=16), container.add_stream("pcm_s16le", 16000)
        video.codec_context.pix_fmt, audio.codec_context.layout = "yuvj420p", "mono"
        container.mux(video.encode(av.VideoFrame(16, 16, "yuvj420p")))
        frame = av.AudioFrame.from_ndarray((generate_noise(1) * 9999).astype(np.int16)[None], "s16", "mono")
        frame.sample_rate, frame.pts = 16000, 8000
        container.mux([*audio.encode(frame), *audio.encode(None)])
    samples = np.concatenate(list(iter_audio_chunks(path)))
    assert (estimate_duration(path), len(samples), np.flatnonzero(samples)[0]) == (1.5, 24000, 8000)
