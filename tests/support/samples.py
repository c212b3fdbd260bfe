"""Builders of small synthetic corpora, and accessors for the manifests that are read from them."""

import json
import wave
import zlib
from xml.sax.saxutils import escape, quoteattr

import av
import numpy as np

from storian.audio.reader import iter_audio_chunks
from storian.config.sections import SourceConfig
from storian.corpus.loader import read_corpus
from storian.corpus.utterance import Utterance

ANNOTATIONS = [(0.2, 1.0, "Zela m̃oti varu."), (1.3, 2.1, "Kodi p̃ale nus"), (2.4, 3.0, "Tivo rem?")]
NORMALIZED_ANNOTATIONS = [(0.2, 1.0, "zela m̃oti varu"), (1.3, 2.1, "kodi p̃ale nus"), (2.4, 3.0, "tivo rem")]
OPEN_CONDITION = "Open (subject to agreeing to PDSC access conditions)"
TRANSLATED_ANNOTATIONS = [
    (start, end, f"The meaning of line {'i' * number}") for number, (start, end, _) in enumerate(ANNOTATIONS, 1)
]


def read_sample_corpus(path, **settings):
    return read_corpus(SourceConfig(path=str(path), **settings))


def list_spans(corpus):
    return [(utterance.start, utterance.end, utterance.text) for utterance in corpus.utterances]


def list_exclusions(corpus):
    """Return the excluded names by reason."""
    return {reason: [exclusion.what for exclusion in group] for reason, group in corpus.group_exclusions().items()}


def make_utterance(utterance_id, text=None, duration=1.0, speaker="", recording="a.wav", **fields):
    return Utterance(utterance_id, recording, 0.0, duration, speaker, text or f"text {utterance_id}", **fields)


def generate_noise(seconds, seed=0, level=0.1):
    return np.random.default_rng(seed).normal(0, level, round(seconds * 16000)).astype(np.float32)


def write_wav(path, seconds=3.5, samples=None, sample_rate=16000, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    if samples is None:
        samples = generate_noise(seconds * sample_rate / 16000, zlib.crc32(path.name.encode()))
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, sample_rate, 0, "NONE", ""))
        file.writeframes(np.repeat(np.round(samples * 32767).astype("<i2"), channels).tobytes())
    return path


def write_eaf(path, tiers=None, media=()):
    """`tiers` maps a name to its annotations, or to a dict of `lines` and any of `parent`, `type` and `speaker`.

    An annotation is (start, end, text). `media` has a (URL, offset in milliseconds) pair for each media link.
    """
    slots, body = [], []
    for name, tier in (tiers or {"default": ANNOTATIONS}).items():
        tier = tier if isinstance(tier, dict) else {"lines": tier}
        parent = tier.get("parent")
        attributes = {"TIER_ID": name, "LINGUISTIC_TYPE_REF": tier.get("type", "lt"), "PARENT_REF": parent}
        attributes["PARTICIPANT"] = tier.get("speaker")
        body.append(f"<TIER {' '.join(f'{key}={quoteattr(value)}' for key, value in attributes.items() if value)}>")
        for number, (start, end, text) in enumerate(tier["lines"]):
            annotation_id, value = quoteattr(f"{name}{number}"), f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE>"
            if parent:
                tag, references = "REF_ANNOTATION", f"ANNOTATION_REF={quoteattr(f'{parent}{number}')}"
            else:
                tag, references = (
                    "ALIGNABLE_ANNOTATION",
                    f'TIME_SLOT_REF1="{len(slots)}" TIME_SLOT_REF2="{len(slots) + 1}"',
                )
                slots += [start, end]
            body.append(f"<ANNOTATION><{tag} ANNOTATION_ID={annotation_id} {references}>{value}</{tag}></ANNOTATION>")
        body.append("</TIER>")
    header = "".join(f'<MEDIA_DESCRIPTOR MEDIA_URL={quoteattr(url)} TIME_ORIGIN="{origin}"/>' for url, origin in media)
    time_order = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="{index}" TIME_VALUE="{round(seconds * 1000)}"/>'
        for index, seconds in enumerate(slots)
    )
    document = f"<HEADER>{header}</HEADER><TIME_ORDER>{time_order}</TIME_ORDER>{''.join(body)}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<ANNOTATION_DOCUMENT>{document}</ANNOTATION_DOCUMENT>", encoding="utf-8")
    return path


def write_crate(directory, license_name=OPEN_CONDITION, nodes=(), **root):
    graph = [
        {"@id": "ro-crate-metadata.json", "about": {"@id": "./"}},
        {"@id": "./", "license": {"@id": "#licence"}, **root},
        {"@id": "#licence", "name": license_name},
        *nodes,
    ]
    (directory / "ro-crate-metadata.json").write_text(json.dumps({"@graph": graph}))


def write_mp3(path, samples, has_duration_header=True):
    """Write a variable-bit-rate MP3. Without the header, FFmpeg estimates its duration from the first frames."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options={"write_xing": str(int(has_duration_header))}) as container:
        stream = container.add_stream("libmp3lame", 16000, layout="mono", options={"abr": "1", "b": "64000"})
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "fltp", "mono")
        frame.sample_rate = 16000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def convert_to_flac(wav_path, flac_path):
    with av.open(flac_path, "w") as container:
        stream = container.add_stream("flac", 16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.concatenate(list(iter_audio_chunks(wav_path)))[None], "s16", "mono")
        frame.sample_rate = 16000
        container.mux([*stream.encode(frame), *stream.encode(None)])


def list_recordings(corpus):
    """Return the names of the recordings that have utterances."""
    return sorted({utterance.recording for utterance in corpus.utterances})


def write_item(directory, stem="a", annotations=ANNOTATIONS):
    write_wav(directory / f"{stem}.wav", annotations[-1][1] + 0.5)
    return write_eaf(directory / f"{stem}.eaf", {"default": annotations})


def write_synthetic_corpus(directory, letters="aiukmt", item_count=2, annotation_count=10):
    """Write recordings of noise with random words as their text: valid input, with nothing for a model to learn."""
    rng = np.random.default_rng(zlib.crc32(letters.encode()))
    for item_index in range(item_count):
        texts = [" ".join("".join(rng.choice([*letters], 4)) for _ in range(2)) for _ in range(annotation_count)]
        annotations = [(index * 1.2, index * 1.2 + 1, text) for index, text in enumerate(texts)]
        write_item(directory, f"{letters[:2]}{item_index}", annotations)
    return directory
