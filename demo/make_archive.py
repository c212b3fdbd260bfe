"""Make the demo's archive: synthetic speech in three invented languages, laid out as PARADISEC lays out a collection.

Needs espeak-ng (Debian: apt-get install espeak-ng). Run it as: python demo/make_archive.py
"""

import io
import json
import random
import shutil
import subprocess
import wave
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
from numpy.typing import NDArray

ARCHIVE_DIRECTORY = Path(__file__).parent / "archive"
SAMPLE_RATE = 22_050  # espeak-ng's own
BIT_RATE = 14_000
UTTERANCES_PER_ITEM = 40
OPEN_LICENCE = "Open (subject to agreeing to the access conditions)"
CLOSED_LICENCE = "Closed (to show that a closed item is left out)"
VOICES = ("m1", "f2", "m3", "f4", "m7")
SyntheticWaveform = NDArray[np.float64]


@dataclass(frozen=True)
class InventedLanguage:
    name: str
    collection: str
    code: str  # from the range that ISO 639 keeps for private use
    voice: str  # the espeak-ng language whose rules read it aloud
    consonants: dict[str, str]  # orthography → espeak-ng's input
    vowels: str
    codas: str
    legacy_spellings: tuple[tuple[str, str], ...] = ()  # how its first item spells letters that old keyboards lacked


def map_to_themselves(letters: str) -> dict[str, str]:
    return {letter: letter for letter in letters}


LANGUAGES = (
    InventedLanguage("Zelmo", "SYN1", "qaa", "it", map_to_themselves("bdflmnprstvz"), "aeiou", "lnr"),
    InventedLanguage(
        "Dravik", "SYN2", "qab", "id", map_to_themselves("dkmnprstv") | {"p̃": "kw", "m̃": "ngw"}, "aeiou", "kst",
        legacy_spellings=(("p̃", "p$"), ("m̃", "m$")),
    ),
    InventedLanguage(
        "Oshuŋ", "SYN3", "qac", "sw", map_to_themselves("bgjkwyz") | {"ŋ": "ng'", "ʃ": "sh", "ɓ": "mb"}, "aiou", "",
    ),
)  # fmt: skip

REFERENCES = {
    "en": [
        "The river is wide after the rain.",
        "My sister keeps her books in a wooden box.",
        "We walked to the market before breakfast.",
        "Please close the window when you leave.",
        "The children are playing near the old bridge.",
        "He bought some bread and a bottle of milk.",
        "It will be cold in the mountains tonight.",
        "She told us a long story about her father.",
        "The boat comes back every morning.",
        "I would like to learn another language.",
        "They are building a school in the village.",
        "Nobody knows where the road ends.",
    ],
    "fr": [
        "La rivière est large après la pluie.",
        "Ma sœur range ses livres dans une boîte.",
        "Nous allons au marché ce matin.",
        "Fermez la fenêtre avant de partir.",
        "Les enfants jouent dans le jardin.",
        "Il achète du pain et du lait.",
        "Il fera froid dans la montagne.",
        "Elle raconte une longue histoire.",
        "Le bateau revient tous les jours.",
        "Je voudrais apprendre une autre langue.",
        "Ils construisent une école au village.",
        "Personne ne connaît la fin de la route.",
    ],
}


def synthesize_speech(text: str, voice: str, speed: int) -> SyntheticWaveform:
    command = ["espeak-ng", "--stdout", "-z", "-v", voice, "-s", str(speed)]
    with wave.open(
        io.BytesIO(subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout)
    ) as wav_file:
        return np.frombuffer(wav_file.readframes(60 * SAMPLE_RATE), np.int16) / 40_000


def write_opus(path: Path, waveform: SyntheticWaveform, rng: random.Random) -> None:
    """Add low-level noise, so that pauses have a noise floor as a field recording's do."""
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, 0.002, len(waveform))
    frame = av.AudioFrame.from_ndarray((waveform + noise).astype(np.float32)[None], format="flt", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(str(path), "w", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", rate=16_000, layout="mono")
        stream.codec_context.bit_rate = BIT_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])


def invent_words(language: InventedLanguage, rng: random.Random, count: int = 300) -> dict[str, str]:
    words = {}
    while len(words) < count:
        syllables = [(rng.choice([*language.consonants]), rng.choice(language.vowels)) for _ in range(3)]
        syllables = syllables[: rng.choice((2, 2, 3))]
        coda = rng.choice(["", "", "", *language.codas])
        spelling = "".join(consonant + vowel for consonant, vowel in syllables) + coda
        words[spelling] = "".join(language.consonants[consonant] + vowel for consonant, vowel in syllables) + coda
    return words


def write_elan(path: Path, recording: str, speaker: str, annotations: list[tuple[float, float, str]]) -> None:
    def add_element(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, attributes)

    root = ElementTree.Element(
        "ANNOTATION_DOCUMENT", AUTHOR="", DATE="2027-01-01T00:00:00Z", FORMAT="3.0", VERSION="3.0"
    )
    header = add_element(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    add_element(
        header, "MEDIA_DESCRIPTOR", MEDIA_URL=recording, RELATIVE_MEDIA_URL=f"./{recording}", MIME_TYPE="audio/ogg"
    )
    time_order = add_element(root, "TIME_ORDER")
    transcription_tier = add_element(
        root, "TIER", TIER_ID=f"tx@{speaker}", LINGUISTIC_TYPE_REF="utterance", PARTICIPANT=speaker
    )
    notes_tier = add_element(
        root, "TIER", TIER_ID=f"notes@{speaker}", LINGUISTIC_TYPE_REF="note", PARENT_REF=f"tx@{speaker}"
    )
    for number, (start, end, text) in enumerate(annotations):
        for slot, seconds in ((f"s{number}", start), (f"e{number}", end)):
            add_element(time_order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(round(seconds * 1000)))
        slots = {"TIME_SLOT_REF1": f"s{number}", "TIME_SLOT_REF2": f"e{number}"}
        annotation = add_element(
            add_element(transcription_tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ANNOTATION_ID=f"a{number}", **slots
        )
        add_element(annotation, "ANNOTATION_VALUE").text = text
    note = add_element(add_element(notes_tier, "ANNOTATION"), "REF_ANNOTATION", ANNOTATION_ID="n0", ANNOTATION_REF="a0")
    add_element(note, "ANNOTATION_VALUE").text = "Synthetic speech in an invented language."
    add_element(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="utterance", TIME_ALIGNABLE="true")
    add_element(
        root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="note", TIME_ALIGNABLE="false", CONSTRAINTS="Symbolic_Association"
    )
    add_element(root, "CONSTRAINT", STEREOTYPE="Symbolic_Association")
    ElementTree.indent(root, " ")
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def write_crate(directory: Path, language: InventedLanguage, speaker: str, licence: str) -> None:
    files = [{"@id": path.name, "@type": "File", "filename": path.name} for path in sorted(directory.iterdir())]
    item = {
        "@id": "./",
        "@type": ["Dataset", "RepositoryObject"],
        "name": f"Synthetic speech in {language.name}, an invented language",
        "ldac:subjectLanguage": [{"@id": "#language"}],
        "speaker": [{"@id": "#voice"}],
        "license": {"@id": "#license"},
        "hasPart": [{"@id": file["@id"]} for file in files],
    }
    graph = [
        {"@id": "ro-crate-metadata.json", "@type": "CreativeWork", "about": {"@id": "./"}},
        item,
        {"@id": "#language", "@type": "Language", "code": language.code, "name": f"{language.name} (invented)"},
        {"@id": "#voice", "@type": "SoftwareApplication", "name": speaker},
        {"@id": "#license", "@type": "CreativeWork", "name": licence},
        *files,
    ]
    crate = {"@context": "https://w3id.org/ro/crate/1.1/context", "@graph": graph}
    (directory / "ro-crate-metadata.json").write_text(json.dumps(crate, indent=1, ensure_ascii=False) + "\n", "utf-8")


def make_item(language: InventedLanguage, words: dict[str, str], number: int, count: int, licence: str) -> None:
    rng = random.Random(f"{language.collection}-{number}")
    directory, stem = ARCHIVE_DIRECTORY / language.collection / f"{number:03d}", f"{language.collection}-{number:03d}-A"
    directory.mkdir(parents=True)
    variant = VOICES[(number - 1) % len(VOICES)]
    chunks, annotations = [], []
    for _ in range(count):
        sentence = rng.sample([*words], rng.randint(3, 5))
        chunks.append(np.zeros(int(rng.uniform(0.3, 0.5) * SAMPLE_RATE)))
        start = sum(map(len, chunks)) / SAMPLE_RATE
        chunks.append(
            synthesize_speech(" ".join(map(words.get, sentence)), f"{language.voice}+{variant}", rng.randint(150, 185))
        )
        text = " ".join(sentence).capitalize() + "."
        for letter, spelling in language.legacy_spellings if number == 1 else ():
            text = text.replace(letter, spelling).replace(letter.upper(), spelling.upper())
        annotations.append((start, start + len(chunks[-1]) / SAMPLE_RATE, text))
    write_opus(directory / f"{stem}.opus", np.concatenate([*chunks, np.zeros(SAMPLE_RATE // 4)]), rng)
    write_elan(directory / f"{stem}.eaf", f"{stem}.opus", f"voice-{variant}", annotations)
    write_crate(directory, language, f"voice-{variant}", licence)


def make_reference(code: str, sentences: list[str]) -> None:
    directory = ARCHIVE_DIRECTORY / f"synthetic-{code}"
    directory.mkdir()
    rows = ["audio\tspeaker\ttext"]
    for number, sentence in enumerate(sentences):
        variant = VOICES[number % 3]
        waveform = synthesize_speech(sentence, f"{'en-us' if code == 'en' else code}+{variant}", 145)
        write_opus(directory / f"{code}-{number:02d}.opus", np.pad(waveform, SAMPLE_RATE // 5), random.Random(sentence))
        rows.append(f"{code}-{number:02d}.opus\tvoice-{variant}\t{sentence}")
    (directory / "list.tsv").write_text("\n".join(rows) + "\n", "utf-8")


def main() -> None:
    shutil.rmtree(ARCHIVE_DIRECTORY, ignore_errors=True)
    for language in LANGUAGES:
        words = invent_words(language, random.Random(language.collection))
        for number in range(1, len(VOICES) + 1):
            make_item(language, words, number, UTTERANCES_PER_ITEM, OPEN_LICENCE)
        if language is LANGUAGES[0]:
            make_item(language, words, len(VOICES) + 1, 3, CLOSED_LICENCE)
    for code, sentences in REFERENCES.items():
        make_reference(code, sentences)


if __name__ == "__main__":
    main()
