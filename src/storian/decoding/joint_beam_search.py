"""Joint CTC/attention beam search: the decoder proposes tokens, and the CTC head and an n-gram model rescore them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

import torch
from torch import Tensor

from storian.decoding.ctc_prefix_scorer import CtcPrefixScorer
from storian.models.alphabet import Alphabet
from storian.models.whisper.decoder import IncrementalDecoder, TextDecoder
from storian.models.whisper.encoder import EncoderOutput
from storian.models.whisper.inference_weights import build_prepacked_linear
from storian.models.whisper.tokenizer import PROMPT_LENGTH, ExtendedTokenizer, to_byte_level
from storian.text.ngram_model import EOS_CHARACTER
from storian.text.word_model import LanguageModel

BEAM_SIZE = 5
TOKENS_PER_HYPOTHESIS = 10  # the decoder's most probable next tokens that are considered
CANDIDATES_PER_CLIP = 20  # the extensions that the CTC head scores at each step, of which BEAM_SIZE are kept
BEAM_THRESHOLD = 6.0  # hypotheses are pruned at this distance below the best, in log probability


@dataclass(frozen=True)
class JointSearchWeights:
    ctc_weight: float = 0.4  # the decoder's weight is 1 − ctc_weight
    lm_weight: float = 0.3
    character_bonus: float = 0.5

    def to_json(self) -> dict[str, float]:
        """Return the stored form, whose keys must not change."""
        return {"head": self.ctc_weight, "ngrams": self.lm_weight, "character_bonus": self.character_bonus}

    @classmethod
    def from_json(cls, stored: dict[str, float]) -> Self:
        return cls(stored["head"], stored["ngrams"], stored["character_bonus"])


class BeamHypothesis(NamedTuple):
    clip_index: int
    text: str = ""
    pending_bytes: str = ""  # the first bytes of an incomplete character
    decoder_logprob: float = 0.0
    ctc_logprob: float = 0.0
    lm_logprob: float = 0.0

    def compute_score(self, weights: JointSearchWeights) -> float:
        model_score = weights.ctc_weight * self.ctc_logprob + (1 - weights.ctc_weight) * self.decoder_logprob
        return model_score + weights.lm_weight * self.lm_logprob + weights.character_bonus * len(self.text)


class BeamCandidate(NamedTuple):
    """An active hypothesis extended by one token, before CTC scoring."""

    hypothesis: BeamHypothesis
    parent_index: int  # in the active hypotheses
    token: int
    symbol_ids: list[int]  # of the characters that the token completes


def select_best_hypothesis(hypotheses: list[BeamHypothesis], weights: JointSearchWeights) -> BeamHypothesis:
    return max(hypotheses, key=lambda hypothesis: hypothesis.compute_score(weights))


class JointBeamSearch:
    """Searches only over tokens whose bytes all occur in the characters of `alphabet`."""

    def __init__(self, tokenizer: ExtendedTokenizer, alphabet: Alphabet, language_model: LanguageModel | None) -> None:
        self.tokenizer, self.alphabet = tokenizer, alphabet
        self._score_lm = language_model.score_continuation if language_model else lambda context, continuation: 0.0
        self._characters_by_bytes = {to_byte_level(character): character for character in alphabet.symbols[1:]}
        self._byte_prefixes = {
            encoded[:length] for encoded in self._characters_by_bytes for length in range(len(encoded))
        }
        allowed_bytes = set("".join(self._characters_by_bytes))
        self._token_bytes = {
            token: encoded
            for token, encoded in tokenizer.get_token_bytes().items()
            if allowed_bytes.issuperset(encoded)
        }
        self._tokens = [tokenizer.end_token_id, *self._token_bytes]  # the columns of the restricted output layer
        self._token_columns = {token: column for column, token in enumerate(self._tokens)}

    def search(
        self,
        decoder: TextDecoder,
        encoder_output: EncoderOutput,
        ctc_logprobs: list[Tensor],
        language_token: str,
        weights: JointSearchWeights,
    ) -> list[list[BeamHypothesis]]:
        """Return the finished hypotheses of each clip. `ctc_logprobs` has (frames, symbols) for each clip."""
        device, clip_count = encoder_output.states.device, len(ctc_logprobs)
        incremental_decoder, scorer = IncrementalDecoder(decoder, encoder_output), CtcPrefixScorer(ctc_logprobs)
        dtype = incremental_decoder.cross_attention_bias.dtype
        output_layer = build_prepacked_linear(decoder.get_output_weight()[self._tokens], None, dtype)

        def compute_token_logprobs(states: Tensor) -> Tensor:
            return output_layer(decoder.module.layer_norm(states)).log_softmax(-1, dtype=torch.float32)

        # The decoder might never propose the greedy CTC text, so that is a finished hypothesis from the start.
        ctc_texts = [self.alphabet.decode_path(logprobs.argmax(-1).tolist()) for logprobs in ctc_logprobs]
        ctc_texts = [text if self.tokenizer.is_within_token_limit(text) else "" for text in ctc_texts]
        labels = [self.tokenizer.build_label(text, language_token) for text in ctc_texts]
        forced_states = decoder.run_teacher_forced([label[:-1] for label in labels], encoder_output)
        forced_logprobs = map(compute_token_logprobs, forced_states.split([len(label) - 1 for label in labels]))
        finished = [[hypothesis] for hypothesis in self._score_texts(ctc_texts, labels, forced_logprobs, scorer)]

        for token in self.tokenizer.build_prompt(language_token):
            states = incremental_decoder.decode_step(torch.full((clip_count,), token, device=device))
        active = [BeamHypothesis(clip_index) for clip_index in range(clip_count)]
        prefixes = scorer.create_initial_state()  # one row for each active hypothesis
        cached_clips = list(range(clip_count))  # the clips in the decoder's cache
        cache_rows = list(range(clip_count))  # the cache row of each active hypothesis
        while True:
            token_logprobs = compute_token_logprobs(states[cache_rows])
            end_logprobs, complete_logprobs = token_logprobs[:, 0].tolist(), scorer.score_complete(prefixes).tolist()
            for hypothesis, end_logprob, ctc_logprob in zip(active, end_logprobs, complete_logprobs, strict=True):
                if not hypothesis.pending_bytes:
                    finished[hypothesis.clip_index].append(self._append_end_token(hypothesis, end_logprob, ctc_logprob))
            candidates = list(self._propose_candidates(active, token_logprobs, weights))
            if not candidates or incremental_decoder.cache_length >= self.tokenizer.max_label_tokens:
                break

            parent_indices = [candidate.parent_index for candidate in candidates]
            prefixes = prefixes.select_rows(torch.tensor(parent_indices, device=device))
            # Most candidates will be pruned, so the last symbol is only scored, which is much cheaper than extending.
            scorer.extend_prefixes(prefixes, [candidate.symbol_ids[:-1] for candidate in candidates])
            last_symbols = [candidate.symbol_ids[-1:] for candidate in candidates]
            prefix_logprobs = scorer.score_extensions(prefixes, last_symbols).tolist()
            extended = [
                candidate.hypothesis._replace(ctc_logprob=logprob)
                for candidate, logprob in zip(candidates, prefix_logprobs, strict=True)
            ]
            if not (beams := _prune_hypotheses(extended, finished, weights)):
                break

            if len(beams) < len(cached_clips):
                clip_rows = [cached_clips.index(clip_index) for clip_index in beams]
                incremental_decoder.select_clips(torch.tensor(clip_rows, device=device))
            # All clips need the same number of cache rows, so a smaller beam repeats its last candidate.
            width, cached_clips = max(map(len, beams.values())), list(beams)
            padded = [candidates[beam[min(rank, len(beam) - 1)]] for beam in beams.values() for rank in range(width)]
            parent_rows = [cache_rows[candidate.parent_index] for candidate in padded]
            incremental_decoder.select_rows(torch.tensor(parent_rows, device=device))
            next_tokens = torch.tensor([candidate.token for candidate in padded], device=device)
            states = incremental_decoder.decode_step(next_tokens)
            cache_rows = [row * width + rank for row, beam in enumerate(beams.values()) for rank in range(len(beam))]

            selected = [index for beam in beams.values() for index in beam]
            active = [extended[index] for index in selected]
            prefixes = prefixes.select_rows(torch.tensor(selected, device=device))
            scorer.extend_prefixes(prefixes, [last_symbols[index] for index in selected])
        return finished

    def _score_texts(
        self, texts: list[str], labels: list[list[int]], token_logprobs: Iterable[Tensor], scorer: CtcPrefixScorer
    ) -> Iterator[BeamHypothesis]:
        """Yield a finished hypothesis for each clip's text. `token_logprobs` come from teacher forcing its label."""
        prefixes = scorer.create_initial_state()
        scorer.extend_prefixes(prefixes, list(map(self.alphabet.encode, texts)))
        ctc_logprobs = scorer.score_complete(prefixes).tolist()
        for clip_index, (text, label, logprobs) in enumerate(zip(texts, labels, token_logprobs, strict=True)):
            columns = [self._token_columns[token] for token in label[PROMPT_LENGTH:]]
            decoder_logprob = logprobs[range(PROMPT_LENGTH - 1, len(logprobs)), columns].sum().item()
            lm_logprob = self._score_lm("", text + EOS_CHARACTER)
            yield BeamHypothesis(clip_index, text, "", decoder_logprob, ctc_logprobs[clip_index], lm_logprob)

    def _propose_candidates(
        self, active: list[BeamHypothesis], token_logprobs: Tensor, weights: JointSearchWeights
    ) -> Iterator[BeamCandidate]:
        """Yield each clip's best extensions according to the decoder."""
        top_tokens = token_logprobs[:, 1:].topk(min(TOKENS_PER_HYPOTHESIS, token_logprobs.shape[1] - 1))
        top_logprobs, top_columns = top_tokens.values.tolist(), top_tokens.indices.tolist()
        decoder_weight = 1 - weights.ctc_weight
        for _, parent_indices in groupby(range(len(active)), key=lambda index: active[index].clip_index):
            extensions = [
                (parent_score + decoder_weight * logprob, parent_index, logprob, self._tokens[column + 1])
                for parent_index in parent_indices
                for parent_score in [active[parent_index].compute_score(weights)]
                for logprob, column in zip(top_logprobs[parent_index], top_columns[parent_index], strict=True)
            ]
            min_score = max(extensions)[0] - BEAM_THRESHOLD
            for score, parent_index, logprob, token in sorted(extensions, reverse=True)[:CANDIDATES_PER_CLIP]:
                parent = active[parent_index]
                if score > min_score and (hypothesis := self._append_token(parent, token, logprob)):
                    symbol_ids = self.alphabet.encode(hypothesis.text[len(parent.text) :])
                    yield BeamCandidate(hypothesis, parent_index, token, symbol_ids)

    def _append_token(self, parent: BeamHypothesis, token: int, logprob: float) -> BeamHypothesis | None:
        """Return `parent` extended by `token`, without a CTC score; None if a character is not in the alphabet."""
        new_text, pending_bytes = "", parent.pending_bytes
        for byte in self._token_bytes[token]:
            if (pending_bytes := pending_bytes + byte) in self._characters_by_bytes:
                new_text, pending_bytes = new_text + self._characters_by_bytes[pending_bytes], ""
            elif pending_bytes not in self._byte_prefixes:
                return None
        new_text = new_text if parent.text else new_text.lstrip()
        lm_logprob = parent.lm_logprob + self._score_lm(parent.text, new_text)
        return BeamHypothesis(
            parent.clip_index, parent.text + new_text, pending_bytes, parent.decoder_logprob + logprob, 0.0, lm_logprob
        )

    def _append_end_token(self, parent: BeamHypothesis, logprob: float, ctc_logprob: float) -> BeamHypothesis:
        return parent._replace(
            decoder_logprob=parent.decoder_logprob + logprob,
            ctc_logprob=ctc_logprob,
            lm_logprob=parent.lm_logprob + self._score_lm(parent.text, EOS_CHARACTER),
        )


def _prune_hypotheses(
    hypotheses: list[BeamHypothesis], finished: list[list[BeamHypothesis]], weights: JointSearchWeights
) -> dict[int, list[int]]:
    """Return each clip's beam as indices into `hypotheses`, the best first.

    A clip is omitted, which ends its search, if all its `hypotheses` are BEAM_THRESHOLD below a finished one.
    """
    scores_by_clip = defaultdict(list)
    for index, hypothesis in enumerate(hypotheses):
        scores_by_clip[hypothesis.clip_index].append((hypothesis.compute_score(weights), index))
    beams = {}
    for clip_index, scores in scores_by_clip.items():
        top_scores = sorted(scores, reverse=True)[:BEAM_SIZE]
        finished_scores = (hypothesis.compute_score(weights) for hypothesis in finished[clip_index])
        min_score = max(top_scores[0][0], *finished_scores) - BEAM_THRESHOLD
        if beam := [index for score, index in top_scores if score > min_score]:
            beams[clip_index] = beam
    return beams
