"""Utterance audio in a memory-mapped Arrow stream, as `datasets` stores it, with one record batch per utterance.

Model code imports this module, so it must not import `av`. pyarrow is imported on first use, because it loads slowly.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from storian.audio.constants import PcmSamples, Waveform, convert_pcm_to_waveform

AUDIO_TABLE_FILE_NAME = "audio.arrow"
ID_COLUMN, SAMPLES_COLUMN, PAUSE_COLUMN = "id", "samples", "after"


class AudioTable:
    def __init__(self, directory: Path) -> None:
        import pyarrow as pa

        rows = pa.ipc.open_stream(pa.memory_map(str(directory / AUDIO_TABLE_FILE_NAME)))
        self._rows = {row[ID_COLUMN][0].as_py(): row for row in rows}

    def read_waveform(self, utterance_id: str) -> Waveform:
        return self._read_column(SAMPLES_COLUMN, utterance_id)

    def read_following_pause(self, utterance_id: str) -> Waveform:
        """Return the untranscribed audio after the utterance. It is empty if that gap is too long to be a pause."""
        return self._read_column(PAUSE_COLUMN, utterance_id)

    def _read_column(self, column: str, utterance_id: str) -> Waveform:
        samples = np.from_dlpack(self._rows[utterance_id][column][0].values)  # `to_numpy` would import pandas
        return convert_pcm_to_waveform(samples.view(np.int16))


class AudioTableWriter:
    """Appends rows to a table. It is not thread-safe."""

    def __init__(self, stream: Any, schema: Any) -> None:
        self._stream, self._schema = stream, schema

    def write_row(self, utterance_id: str, samples: PcmSamples, following_pause: PcmSamples | None = None) -> None:
        import pyarrow as pa

        arrays = (samples, samples[:0] if following_pause is None else following_pause)
        columns = (pa.ListArray.from_arrays([0, len(array)], array) for array in arrays)
        self._stream.write_batch(pa.record_batch([[utterance_id], *columns], schema=self._schema))


@contextmanager
def create_audio_table(directory: Path) -> Iterator[AudioTableWriter]:
    import pyarrow as pa

    pcm_type = pa.list_(pa.int16())
    schema = pa.schema([(ID_COLUMN, pa.string()), (SAMPLES_COLUMN, pcm_type), (PAUSE_COLUMN, pcm_type)])
    with pa.ipc.new_stream(str(directory / AUDIO_TABLE_FILE_NAME), schema) as stream:
        yield AudioTableWriter(stream, schema)
