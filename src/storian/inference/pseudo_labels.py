"""Segment untranscribed recordings and label the clips with a teacher model."""

import math
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from storian.audio.constants import SAMPLE_RATE, Waveform, convert_waveform_to_pcm
from storian.audio.segmentation import SegmentDurations
from storian.audio.segmenter import segment_recording
from storian.audio.table import create_audio_table
from storian.corpus.pseudo_label_manifest import PseudoLabelManifest
from storian.corpus.utterance import LabelSource, Utterance
from storian.decoding.batching import InMemoryClip, decode_clips
from storian.errors import StorianError, UnreadableFileError, add_error_context
from storian.models.factory import load_recognizer
from storian.models.recognizer import SpeechDecoder
from storian.models.whisper.tokenizer import ExtendedTokenizer
from storian.training.seeding import create_rng

MAX_REPLAY_CLIPS = 400
REPLAY_SEGMENT_DURATIONS = SegmentDurations(median_seconds=4.0, max_seconds=8.0)
REJECTED_LABEL_REASON = "clips on which the model looped or wrote nothing"  # a key in `run.json`


@dataclass(frozen=True)
class PseudoLabelOptions:
    segment_durations: SegmentDurations
    max_clip_count: int  # divided equally among the recordings, rounding up; the selected clips are held in memory
    language_token: str | None = None  # None lets the teacher detect each clip's language
    is_valid_label: Callable[[str], bool] = lambda text: True
    log_prefix: str = "pseudo-labels"


@dataclass(frozen=True)
class _SelectedClip:
    recording_digest: str
    start_sample: int
    waveform: Waveform


def label_replay_audio(base_model_directory: Path, recordings: Mapping[Path, str], output_directory: Path) -> None:
    """Label the recordings of `replay_audio` with the base Whisper model, in the languages that it detects."""
    options = PseudoLabelOptions(
        REPLAY_SEGMENT_DURATIONS,
        MAX_REPLAY_CLIPS,
        is_valid_label=ExtendedTokenizer(base_model_directory).is_within_token_limit,
        log_prefix="replay_audio",
    )
    teacher = load_recognizer(base_model_directory, trainable=False)
    with add_error_context("replay_audio"):
        write_pseudo_labels(teacher, recordings, output_directory, options)


def write_pseudo_labels(
    teacher: SpeechDecoder, recordings: Mapping[Path, str], output_directory: Path, options: PseudoLabelOptions
) -> PseudoLabelManifest:
    """Write a manifest and an audio table to `output_directory`, and return the manifest.

    `recordings` maps each path to its content digest, which seeds the selection of that recording's clips. Clips whose
    label is empty, invalid or at the length limit are excluded. Raises StorianError if no clip remains.
    """
    exclusion_counts = Counter[str]()
    clips = list(_select_clips(recordings, options, exclusion_counts))
    hypotheses = decode_clips(teacher, [InMemoryClip(clip.waveform) for clip in clips], options.language_token)
    utterances, language_tokens = [], {}
    with create_audio_table(output_directory) as table:
        for index, (clip, hypothesis) in enumerate(zip(clips, hypotheses, strict=True)):
            if not hypothesis.text or hypothesis.hit_length_limit or not options.is_valid_label(hypothesis.text):
                exclusion_counts[REJECTED_LABEL_REASON] += 1
                continue
            utterance = Utterance(
                id=str(index),
                recording=clip.recording_digest,
                start=clip.start_sample / SAMPLE_RATE,
                end=(clip.start_sample + len(clip.waveform)) / SAMPLE_RATE,
                speaker="",
                text=hypothesis.text,
                label_source=LabelSource.MODEL,
                confidence=hypothesis.confidence,
            )
            table.write_row(utterance.id, convert_waveform_to_pcm(clip.waveform))
            utterances.append(utterance)
            language_tokens[utterance.id] = hypothesis.tag
    if not utterances:
        raise StorianError(
            "the model recognised no speech in these recordings. Name recordings in languages that it supports."
        )
    manifest = PseudoLabelManifest(utterances, language_tokens, dict(exclusion_counts))
    manifest.save(output_directory)
    return manifest


def _select_clips(
    recordings: Mapping[Path, str], options: PseudoLabelOptions, exclusion_counts: Counter[str]
) -> Iterator[_SelectedClip]:
    """Yield a random sample of each recording's speech segments. Count unreadable recordings in `exclusion_counts`."""
    for path, recording_digest in recordings.items():
        with tempfile.TemporaryFile() as buffer_file:
            try:
                clips = segment_recording(
                    path,
                    buffer_file,
                    options.segment_durations,
                    log_name=f"{options.log_prefix}: {path.name}",
                    thread_count=torch.get_num_threads(),
                ).clips
            except UnreadableFileError as error:
                exclusion_counts[f"{path.name} is damaged ({error})"] += 1
                continue
            clip_limit = math.ceil(options.max_clip_count / len(recordings))
            for index in create_rng(recording_digest).permutation(len(clips))[:clip_limit]:
                yield _SelectedClip(recording_digest, clips[index].start_sample, clips[index].load())
