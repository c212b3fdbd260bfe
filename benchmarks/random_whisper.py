"""A Whisper of random weights, with one token for each byte. It needs no network."""

from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import GenerationConfig, WhisperConfig, WhisperForConditionalGeneration

SPECIAL_TOKENS = ["endoftext", "startoftranscript", "en", "fr", "zh", "mi", "translate", "transcribe", "notimestamps"]


def save_random_whisper(
    directory: Path, width: int, layers: int, heads: int, inner: int, **config_overrides: Any
) -> Path:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({piece: id_ for id_, piece in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens([f"<|{name}|>" for name in SPECIAL_TOKENS])
    tokenizer.save(str(directory / "tokenizer.json"))
    token_ids = {name: len(alphabet) + index for index, name in enumerate(SPECIAL_TOKENS)}
    special = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), token_ids["endoftext"])
    special["decoder_start_token_id"] = token_ids["startoftranscript"]
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": inner}
    sizes = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in sizes.items()}
    sizes |= {"d_model": width, "vocab_size": tokenizer.get_vocab_size()} | config_overrides
    torch.manual_seed(0)
    model = WhisperForConditionalGeneration(WhisperConfig(**sizes, **special))
    model.generation_config = GenerationConfig(
        lang_to_id={f"<|{code}|>": token_ids[code] for code in ("en", "fr", "zh", "mi")},
        task_to_id={task: token_ids[task] for task in ("translate", "transcribe")},
        no_timestamps_token_id=token_ids["notimestamps"],
        is_multilingual=True,
        suppress_tokens=[tokenizer.token_to_id(":")],
        begin_suppress_tokens=[tokenizer.token_to_id("Ġ"), token_ids["endoftext"]],
        **special,
    )
    model.save_pretrained(directory)
    return directory
