"""A character-level CTC head on Whisper's encoder, which is free of the decoder's language prior."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import gelu

from storian.audio.constants import Waveform
from storian.models.alphabet import Alphabet
from storian.models.whisper.encoder import EncoderOutput
from storian.models.whisper.window import count_speech_frames
from storian.utils.atomic_files import read_json, write_json

CTC_HEAD_WEIGHTS_FILE, CTC_HEAD_ALPHABET_FILE = "ctc_head.safetensors", "ctc_head.json"
MARGIN_FRAMES = 2  # included after the end of each clip


class CtcHead(nn.Module):
    """Has a hidden layer, because a linear head distorts the encoder states that the decoder also reads."""

    def __init__(self, hidden_size: int, alphabet: Alphabet) -> None:
        super().__init__()
        self.alphabet = alphabet
        # These attribute names are the state-dict keys of stored runs, and the parameter names that plugins see.
        self.hidden = nn.Linear(hidden_size, 2 * hidden_size)
        self.output = nn.Linear(2 * hidden_size, len(alphabet))

    def forward(self, encoder_output: EncoderOutput, clips: Sequence[Waveform]) -> list[Tensor]:
        """Return log probabilities of the shape (frames, symbols) for each clip."""
        window_states = encoder_output.states.split(encoder_output.packing.lengths)
        clip_states = [
            states[: count_speech_frames(len(clip)) + MARGIN_FRAMES]
            for states, clip in zip(window_states, clips, strict=True)
        ]
        logprobs = self.output(gelu(self.hidden(torch.cat(clip_states)))).float().log_softmax(-1)
        return list(logprobs.split(list(map(len, clip_states))))

    @torch.no_grad()
    def copy_parent_weights(self, parent: Self) -> None:
        """Copy all weights of a previous stage's head. The output rows of new characters keep their initial values."""
        self.hidden.load_state_dict(parent.hidden.state_dict())
        rows = list(map(self.alphabet.symbols.index, parent.alphabet.symbols))
        self.output.weight[rows], self.output.bias[rows] = parent.output.weight, parent.output.bias

    def save(self, directory: Path) -> None:
        save_file({name: weight.cpu() for name, weight in self.state_dict().items()}, directory / CTC_HEAD_WEIGHTS_FILE)
        write_json(directory / CTC_HEAD_ALPHABET_FILE, self.alphabet.symbols[1:])

    @classmethod
    def load(cls, directory: Path) -> Self:
        weights = load_file(directory / CTC_HEAD_WEIGHTS_FILE)
        head = cls(weights["hidden.weight"].shape[1], Alphabet(read_json(directory / CTC_HEAD_ALPHABET_FILE)))
        head.load_state_dict(weights)
        return head
