"""Whisper's default search: greedy, with a limit on the text length that is proportional to the clip's duration."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch

from storian.models.recognizer import Hypothesis
from storian.models.whisper.decoder import IncrementalDecoder
from storian.models.whisper.tokenizer import ExtendedTokenizer

# Above the fastest speech in any orthography. The unit is characters, since one character may take three tokens.
MAX_CHARACTERS_PER_SECOND = 30
LENGTH_MARGIN_CHARACTERS = 10
CONFIDENCE_SCALE = 4  # spreads the confidences over the range from 0 to 1, without changing their order


@dataclass
class _PartialHypothesis:
    remaining_characters: float
    language_token: str
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    has_end_token: bool = False

    @property
    def is_active(self) -> bool:
        return not self.has_end_token and self.remaining_characters >= 0

    def append_token(self, token: int, logprob: float, tokenizer: ExtendedTokenizer) -> None:
        self.logprobs.append(logprob)
        if token == tokenizer.end_token_id:
            self.has_end_token = True
        else:
            self.tokens.append(token)
            text = tokenizer.decode([token])
            # An incomplete UTF-8 sequence counts as half a character, since a character may take two or three tokens.
            self.remaining_characters -= len(text) - text.count("\ufffd") / 2

    def to_hypothesis(self, tokenizer: ExtendedTokenizer) -> Hypothesis:
        text = tokenizer.decode(self.tokens)
        # Normalizing by characters, as CER does, ranks utterances better than a mean over tokens.
        uncertainty = sum(1 - math.exp(logprob) for logprob in self.logprobs) / (len(text) + 1)
        confidence = math.exp(-CONFIDENCE_SCALE * uncertainty)
        return Hypothesis(text.strip(), confidence, self.language_token, hit_length_limit=not self.has_end_token)


def run_greedy_search(
    decoder: IncrementalDecoder,
    tokenizer: ExtendedTokenizer,
    generation_config: Any,
    durations: list[float],
    language_token: str | None,
) -> list[Hypothesis]:
    """Decode clips of `durations` seconds. If `language_token` is None, detect each clip's language."""
    device = decoder.cross_attention_bias.device
    states = decoder.decode_step(torch.full((len(durations),), tokenizer.start_token_id, device=device))
    if language_token:
        languages = [language_token] * len(durations)
    else:
        languages = _detect_languages(decoder.decoder.compute_logits(states), tokenizer)
    for tokens in torch.tensor([tokenizer.build_prompt(language)[1:] for language in languages], device=device).T:
        states = decoder.decode_step(tokens)

    special_tokens = range(tokenizer.end_token_id + 1, tokenizer.base_vocabulary_size)
    logit_mask = torch.zeros(len(tokenizer), device=device)
    logit_mask[[*(generation_config.suppress_tokens or []), *special_tokens]] = -torch.inf
    first_logit_mask = logit_mask.clone()
    first_logit_mask[list(generation_config.begin_suppress_tokens or [])] = -torch.inf

    hypotheses = [
        _PartialHypothesis(LENGTH_MARGIN_CHARACTERS + MAX_CHARACTERS_PER_SECOND * duration, language)
        for duration, language in zip(durations, languages, strict=True)
    ]
    rows = hypotheses  # the hypothesis in each row of the decoder's cache
    for step in range(tokenizer.max_label_tokens - decoder.cache_length):
        logits = decoder.decoder.compute_logits(states).float().add_(logit_mask if step else first_logit_mask)
        logprobs, tokens = logits.log_softmax(-1).max(-1)
        for hypothesis, token, logprob in zip(rows, tokens.tolist(), logprobs.tolist(), strict=True):
            if hypothesis.is_active:
                hypothesis.append_token(token, logprob, tokenizer)
        active_rows = [row for row, hypothesis in enumerate(rows) if hypothesis.is_active]
        if not active_rows:
            break
        if decoder.should_drop_rows(len(rows) - len(active_rows), len(rows)):
            row_indices = torch.tensor(active_rows, device=device)
            decoder.select_clips(row_indices)
            decoder.select_rows(row_indices)
            rows, tokens = [rows[row] for row in active_rows], tokens[row_indices]
        states = decoder.decode_step(tokens)
    return [hypothesis.to_hypothesis(tokenizer) for hypothesis in hypotheses]


def _detect_languages(logits: torch.Tensor, tokenizer: ExtendedTokenizer) -> list[str]:
    """Return the most probable language token for each row of `logits`."""
    languages = list(tokenizer.language_token_ids)
    return [languages[index] for index in logits[:, list(tokenizer.language_token_ids.values())].argmax(-1).tolist()]
