"""The batched decoding path that validation, testing, pseudo-labeling and drafts share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Protocol

from storian.audio.constants import SAMPLE_RATE, Waveform
from storian.audio.segmentation import split_at_min_energy
from storian.audio.table import AudioTable
from storian.corpus.utterance import Utterance
from storian.models.device import get_device
from storian.models.memory import batch_by_memory, get_memory_budget, map_in_batches
from storian.models.recognizer import Hypothesis, SpeechDecoder

MIXED_ROUTE = -1  # the route of a clip whose pieces were routed to different models


class Clip(Protocol):
    """Audio of any length, which is loaded only when its batch is decoded."""

    @property
    def num_samples(self) -> int:
        """The length, which is used only to form batches and may be an estimate."""

    def load(self) -> Waveform: ...


@dataclass(frozen=True)
class InMemoryClip:
    waveform: Waveform

    @property
    def num_samples(self) -> int:
        return len(self.waveform)

    def load(self) -> Waveform:
        return self.waveform


@dataclass(frozen=True)
class UtteranceClip:
    utterance: Utterance
    audio_table: AudioTable

    @property
    def num_samples(self) -> int:
        return round(self.utterance.duration * SAMPLE_RATE)

    def load(self) -> Waveform:
        return self.audio_table.read_waveform(self.utterance.id)


class DecodedPiece(NamedTuple):
    start: int  # sample offsets in the clip
    end: int
    hypothesis: Hypothesis


@dataclass(frozen=True, kw_only=True)
class ClipHypothesis(Hypothesis):
    """The hypothesis for a whole clip, joined from those of its `pieces`. Only a long clip has several."""

    pieces: tuple[DecodedPiece, ...]


def decode_clips(
    decoder: SpeechDecoder,
    clips: Sequence[Clip],
    language_token: str | None,
    advance: Callable[[int], None] = lambda clip_count: None,
) -> list[ClipHypothesis]:
    """Return a hypothesis for each of `clips`, in their order.

    Clips are batched by length, the longest first, and only one batch is in memory at a time. A clip that is longer
    than `decoder.max_clip_seconds` is split at its quietest points. `advance` gets the size of each finished batch.
    """
    max_samples = int(decoder.max_clip_seconds * SAMPLE_RATE)

    def estimate_clip_bytes(index: int) -> int:
        full_piece_count, remaining_samples = divmod(clips[index].num_samples, max_samples)
        full_piece_bytes = full_piece_count * decoder.estimate_decoding_bytes(max_samples)
        return full_piece_bytes + decoder.estimate_decoding_bytes(remaining_samples)

    hypotheses: dict[int, ClipHypothesis] = {}
    sorted_indices = sorted(range(len(clips)), key=lambda index: -clips[index].num_samples)
    budget_bytes = get_memory_budget(get_device())
    # A search pads its key-value cache to the batch's longest clip.
    for indices in batch_by_memory(sorted_indices, estimate_clip_bytes, budget_bytes, pad_to_first=True):
        waveforms = [clips[index].load() for index in indices]
        hypotheses.update(zip(indices, _decode_waveforms(decoder, waveforms, max_samples, language_token), strict=True))
        advance(len(indices))
    return [hypotheses[index] for index in range(len(clips))]


def decode_utterances(
    decoder: SpeechDecoder,
    utterances: Sequence[Utterance],
    audio_table: AudioTable,
    language_token: str | None,
    advance: Callable[[int], None] = lambda clip_count: None,
) -> list[ClipHypothesis]:
    """Call `decode_clips` on `utterances`. The batches, and therefore the rounding, do not depend on their order."""
    indices = sorted(range(len(utterances)), key=lambda index: utterances[index].id)
    clips = [UtteranceClip(utterances[index], audio_table) for index in indices]
    hypotheses = dict(zip(indices, decode_clips(decoder, clips, language_token, advance), strict=True))
    return [hypotheses[index] for index in range(len(utterances))]


def _decode_waveforms(
    decoder: SpeechDecoder, waveforms: list[Waveform], max_samples: int, language_token: str | None
) -> list[ClipHypothesis]:
    span_lists = [split_at_min_energy(waveform, max_samples) for waveform in waveforms]
    pieces = (
        waveform[start:end] for waveform, spans in zip(waveforms, span_lists, strict=True) for start, end in spans
    )
    piece_hypotheses = map_in_batches(
        lambda batch: decoder.transcribe(batch, language_token),
        pieces,
        lambda piece: decoder.estimate_decoding_bytes(len(piece)),
    )
    return [_join_pieces([DecodedPiece(*span, next(piece_hypotheses)) for span in spans]) for spans in span_lists]


def _join_pieces(pieces: list[DecodedPiece]) -> ClipHypothesis:
    hypotheses = [piece.hypothesis for piece in pieces]
    return ClipHypothesis(
        text=" ".join(hypothesis.text for hypothesis in hypotheses if hypothesis.text),
        confidence=fmean(hypothesis.confidence for hypothesis in hypotheses),
        tag=hypotheses[0].tag,
        hit_length_limit=any(hypothesis.hit_length_limit for hypothesis in hypotheses),
        route=hypotheses[0].route if len({hypothesis.route for hypothesis in hypotheses}) == 1 else MIXED_ROUTE,
        pieces=tuple(pieces),
    )
