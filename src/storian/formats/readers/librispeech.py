"""Reader for LibriSpeech transcripts (.trans.txt), in which each line is an utterance id followed by its text."""

from pathlib import Path

from storian.formats.transcript import Annotation, Tier, Transcript
from storian.utils.text_files import read_text


def read_librispeech(path: Path, encoding: str) -> Transcript:
    annotations = []
    for row_number, line in enumerate(read_text(path, encoding).splitlines(), start=1):
        if line.strip():
            utterance_id, *words = line.split()
            speaker, media_path = utterance_id.partition("-")[0], f"{utterance_id}.flac"
            annotations.append(
                Annotation(" ".join(words), speaker=speaker, media_path=media_path, row_number=row_number)
            )
    return Transcript([Tier("text", annotations)])
