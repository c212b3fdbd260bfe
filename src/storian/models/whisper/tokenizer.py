"""Whisper's tokenizer, extended with a token for each added character. Imports no torch."""

import copy
import re
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Self

from tokenizers import ByteLevelBPETokenizer, Tokenizer
from tokenizers.pre_tokenizers import ByteLevel

from storian.corpus.utterance import Utterance
from storian.utils.atomic_files import read_json

ADDED_CHARACTERS_FILE = "added_characters.json"
PROMPT_LENGTH = 4  # the start, language, task and no-timestamps tokens


def to_byte_level(text: str) -> str:
    """Return the UTF-8 bytes of `text` in the notation of byte-level BPE, which has one character for each byte."""
    return "".join(piece for piece, _ in ByteLevel(add_prefix_space=False).pre_tokenize_str(text))


class ExtendedTokenizer:
    """Handles added characters itself, since the base tokenizer would decode those below U+0144 as bytes."""

    def __init__(self, pretrained_directory: Path, run_directory: Path | None = None) -> None:
        self._directory = pretrained_directory
        config = read_json(pretrained_directory / "config.json")
        generation_config = read_json(pretrained_directory / "generation_config.json")
        self.base_vocabulary_size: int = config["vocab_size"]
        self.max_label_tokens: int = config["max_target_positions"]
        self.start_token_id: int = generation_config["decoder_start_token_id"]
        self.end_token_id: int = config["eos_token_id"]
        self.language_token_ids: dict[str, int] = {
            token.strip("<|>"): token_id for token, token_id in generation_config["lang_to_id"].items()
        }
        self._task_token_id: int = generation_config["task_to_id"]["transcribe"]
        self._no_timestamps_token_id: int = generation_config["no_timestamps_token_id"]
        added_path = (run_directory or pretrained_directory) / ADDED_CHARACTERS_FILE
        self.added_characters: list[str] = read_json(added_path) if added_path.is_file() else []

    def __len__(self) -> int:
        return self.base_vocabulary_size + len(self.added_characters)

    @cached_property
    def _base_tokenizer(self) -> Tokenizer:
        if (path := self._directory / "tokenizer.json").is_file():
            tokenizer = Tokenizer.from_file(str(path))
        else:
            bpe_paths = (str(self._directory / name) for name in ("vocab.json", "merges.txt"))
            tokenizer = Tokenizer.from_str(ByteLevelBPETokenizer(*bpe_paths).to_str())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True
        return tokenizer

    def with_added_characters(self, characters: str) -> Self:
        """Return a copy with a new token for each of `characters` that is not yet a single token."""
        new_characters = [character for character in sorted(set(characters)) if len(self.encode(character)) > 1]
        tokenizer = copy.copy(self)
        tokenizer.added_characters = self.added_characters + new_characters
        return tokenizer

    def without_added_characters(self) -> Self:
        tokenizer = copy.copy(self)
        tokenizer.added_characters = []
        return tokenizer

    def build_prompt(self, language_token: str) -> list[int]:
        """Return the prompt for `language_token`, such as "mi". Training and decoding use the same prompt."""
        language_token_id = self.language_token_ids[language_token]
        return [self.start_token_id, language_token_id, self._task_token_id, self._no_timestamps_token_id]

    def build_label(self, text: str, language_token: str) -> list[int]:
        # Whisper was trained with a space before the first word.
        return [*self.build_prompt(language_token), *self.encode(f" {text}"), self.end_token_id]

    def is_within_token_limit(self, text: str) -> bool:
        max_text_tokens = self.max_label_tokens - PROMPT_LENGTH - 1  # one for the end token
        # A token has at least one byte, so most texts need not be tokenized.
        return len(text.encode()) < max_text_tokens or len(self.encode(f" {text}")) <= max_text_tokens

    def get_rejection_reason(self, utterance: Utterance) -> str:
        return "" if self.is_within_token_limit(utterance.text) else f"text longer than {self.max_label_tokens} tokens"

    def encode(self, text: str) -> list[int]:
        added = self.added_characters
        pieces = re.split(f"([{re.escape(''.join(added))}])", text) if added else [text]
        tokens = []
        for piece in pieces:
            if piece in added:
                tokens.append(self.base_vocabulary_size + added.index(piece))
            else:
                tokens += self._base_tokenizer.encode(piece, add_special_tokens=False).ids
        return tokens

    def decode(self, tokens: list[int]) -> str:
        pieces: list[str] = []
        for is_added, group in groupby(tokens, key=lambda token: token >= self.base_vocabulary_size):
            if is_added:
                pieces += (self.added_characters[token - self.base_vocabulary_size] for token in group)
            else:
                pieces.append(self._base_tokenizer.decode(list(group)))
        return "".join(pieces)

    def get_token_bytes(self) -> dict[int, str]:
        """Return the bytes of every text token by id, in the notation of `to_byte_level`."""
        base_tokens = {token: self._base_tokenizer.id_to_token(token) or "" for token in range(self.end_token_id)}
        return base_tokens | dict(enumerate(map(to_byte_level, self.added_characters), self.base_vocabulary_size))
