"""Time reading a synthetic archive, generated in a temporary directory that needs 12 GB.

python benchmarks/ingest.py      needs the ffmpeg command, and Linux or macOS
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import wave
from pathlib import Path
from typing import Any

from harness import STORIAN_EXECUTABLE, time_command

INGEST_PROGRAM = (
    "import sys; from storian.workflow.stages.ingest import main; from storian.store.paths import StudyPaths; "
    "main(StudyPaths('s'), 'a', {'path': sys.argv[1]}, False, '')"
)
LINE_SECONDS = 4
SHORT_LINE_SECONDS = 2.5  # half of it is speech; in less time the text would be left out as too long for its span
COLLECTION_SAMPLE_RATE = 8000


def write_transcript(path: Path, annotation_count: int, seconds: float) -> None:
    """Write an ELAN file with a transcription tier and a dependent translation tier."""
    rng = random.Random(path.name)
    syllables = [consonant + vowel for consonant in ("p̃", *"kmnrstŋ") for vowel in "aeiou"]
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{index}" TIME_VALUE="{round(index * seconds * 500)}"/>'
        for index in range(2 * annotation_count)
    )
    transcriptions, translations = [], []
    for index in range(annotation_count):
        text = " ".join("".join(rng.choices(syllables, k=rng.randint(1, 3))) for _ in range(7)).capitalize()
        value = f"<ANNOTATION_VALUE>{text}.</ANNOTATION_VALUE>"
        span = f'TIME_SLOT_REF1="t{2 * index}" TIME_SLOT_REF2="t{2 * index + 1}"'
        transcriptions.append(f'<ALIGNABLE_ANNOTATION ANNOTATION_ID="a{index}" {span}>{value}</ALIGNABLE_ANNOTATION>')
        translations.append(
            f'<REF_ANNOTATION ANNOTATION_ID="b{index}" ANNOTATION_REF="a{index}">{value}</REF_ANNOTATION>'
        )
    tiers = "".join(
        f"<TIER {attributes}>{''.join(f'<ANNOTATION>{annotation}</ANNOTATION>' for annotation in annotations)}</TIER>"
        for attributes, annotations in (
            ('TIER_ID="tx"', transcriptions),
            ('TIER_ID="ft" PARENT_REF="tx"', translations),
        )
    )
    path.write_text(f"<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>{tiers}</ANNOTATION_DOCUMENT>", "utf-8")


def measure_master(temporary_directory: Path, hours: float) -> dict[str, Any]:
    (directory := temporary_directory / "master").mkdir()
    noise = f"anoisesrc=duration={hours * 3600}:sample_rate=96000:amplitude=0.2"
    ffmpeg, recording = ("ffmpeg", "-nostdin", "-loglevel", "error"), directory / "a.wav"
    subprocess.run(
        [*ffmpeg, "-f", "lavfi", "-i", noise, "-ac", "2", "-c:a", "pcm_s24le", "-rf64", "auto", recording], check=True
    )
    write_transcript(directory / "a.eaf", int(hours * 3600 / LINE_SECONDS), LINE_SECONDS)
    os.sync()
    storian = time_command(sys.executable, "-c", INGEST_PROGRAM, directory, directory=temporary_directory)
    baseline = time_command(
        *ffmpeg, "-i", recording, "-ac", "1", "-ar", "16000", "converted.wav", directory=temporary_directory
    )
    recording.unlink()
    return {
        "hours": hours,
        "storian": storian,
        "ffmpeg": baseline,
        "times_as_long": storian["seconds"] / baseline["seconds"],
    }


def measure_collection(temporary_directory: Path, item_count: int, annotation_count: int) -> dict[str, Any]:
    directory = temporary_directory / f"XX{item_count}"
    for item in range(item_count):
        (item_directory := directory / f"{item:04d}").mkdir(parents=True)
        write_transcript(item_directory / f"{directory.name}-{item}.eaf", annotation_count, SHORT_LINE_SECONDS)
        with wave.open(str(item_directory / f"{directory.name}-{item}.wav"), "wb") as file:
            file.setparams((1, 1, COLLECTION_SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes(os.urandom(round(SHORT_LINE_SECONDS * COLLECTION_SAMPLE_RATE * annotation_count)))
    return {
        "transcripts": item_count,
        "lines_in_each": annotation_count,
        "inspect": time_command(STORIAN_EXECUTABLE, "inspect", directory, directory=temporary_directory),
        "ingest": time_command(sys.executable, "-c", INGEST_PROGRAM, directory, directory=temporary_directory),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hours", type=float, default=3)
    parser.add_argument("--transcripts", type=int, default=1000)
    parser.add_argument("--lines", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        results = {
            "master": measure_master(Path(name), options.hours),
            "collections": [
                measure_collection(Path(name), options.transcripts // divisor, options.lines) for divisor in (10, 1)
            ],
            "help": time_command(STORIAN_EXECUTABLE, "--help", directory=Path(name)),
        }
    print(json.dumps(results, indent=1))
