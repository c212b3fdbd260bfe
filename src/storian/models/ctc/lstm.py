"""The baseline CTC model: three bidirectional LSTM layers on MFCCs."""

from contextlib import nullcontext
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import dropout

from storian.audio.constants import Waveform
from storian.config.model_families import LSTM_MODEL_TYPE
from storian.models.ctc.mfcc import COEFFICIENT_COUNT, compute_mfcc, mask_mfcc
from storian.models.ctc.recognizer import CtcRecognizer
from storian.models.recognizer import Example, RecognizerOptions
from storian.utils.atomic_files import write_json

LAYER_COUNT, HIDDEN_SIZE, DROPOUT_PROBABILITY = 3, 256, 0.1
STACKED_FRAME_COUNT = 2  # MFCC frames per LSTM step, which gives the pretrained encoders' 50 frames per second
INPUT_SIZE = STACKED_FRAME_COUNT * COEFFICIENT_COUNT
WEIGHTS_FILE = "model.safetensors"


class BidirectionalLstm(nn.Module):
    """Each direction is a separate LSTM, so that padding always comes last. Packed sequences are slow on a CPU."""

    def __init__(self, symbol_count: int) -> None:
        super().__init__()
        input_sizes = [INPUT_SIZE, *[2 * HIDDEN_SIZE] * (LAYER_COUNT - 1)]
        # These attribute names are the state-dict keys of stored runs.
        self.forwards = nn.ModuleList(nn.LSTM(size, HIDDEN_SIZE, batch_first=True) for size in input_sizes)
        self.backwards = nn.ModuleList(nn.LSTM(size, HIDDEN_SIZE, batch_first=True) for size in input_sizes)
        self.lm_head = nn.Linear(2 * HIDDEN_SIZE, symbol_count)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Return the logits for `states`, a padded batch of (clips, frames, INPUT_SIZE)."""
        positions = torch.arange(states.shape[1], device=states.device)
        reversed_positions = ((lengths[:, None] - 1 - positions) % len(positions))[..., None]

        def reverse_frames(states: Tensor) -> Tensor:
            return states.gather(1, reversed_positions.expand_as(states))

        for forward_lstm, backward_lstm in zip(self.forwards, self.backwards, strict=True):
            states = torch.cat([forward_lstm(states)[0], reverse_frames(backward_lstm(reverse_frames(states))[0])], -1)
            states = dropout(states, DROPOUT_PROBABILITY, training=torch.is_grad_enabled())
        logits: Tensor = self.lm_head(states)
        return logits


class LstmRecognizer(CtcRecognizer):
    def __init__(self, options: RecognizerOptions) -> None:
        super().__init__(options)
        self.network = BidirectionalLstm(len(self.alphabet)).to(self._device)
        if options.run_directory:
            self.network.load_state_dict(load_file(options.run_directory / WEIGHTS_FILE))

    @property
    def _max_padding_fraction(self) -> float:
        return 2 * super()._max_padding_fraction  # the cost of a time step depends little on the batch size

    def _compute_features(self, clip: Waveform) -> Tensor:
        features = compute_mfcc(torch.from_numpy(clip).to(self._device))
        features = mask_mfcc(features) if torch.is_grad_enabled() else features
        return features[: len(features) // STACKED_FRAME_COUNT * STACKED_FRAME_COUNT].reshape(-1, INPUT_SIZE)

    def _compute_logits(self, features: Tensor, lengths: Tensor) -> Tensor:
        use_fp32 = features.is_cpu and not _has_cpu_lstm_kernel(torch.get_autocast_dtype("cpu"))
        with torch.autocast("cpu", enabled=False) if use_fp32 else nullcontext():
            logits: Tensor = self.network(features, lengths)
        return logits

    def estimate_training_bytes(self, example: Example) -> int:
        return LAYER_COUNT * self.estimate_decoding_bytes(len(example.samples))

    def estimate_decoding_bytes(self, sample_count: int) -> int:
        return 4 * (20 * HIDDEN_SIZE + len(self.alphabet)) * sample_count // self.frame_geometry.hop_samples

    def compute_hidden_states(self, example: Example) -> dict[str, Tensor]:
        return {}  # drift is undefined without a pretrained model

    def save(self, directory: Path) -> None:
        weights = {name: weight.cpu().clone() for name, weight in self.network.state_dict().items()}
        save_file(weights, directory / WEIGHTS_FILE)
        write_json(directory / "config.json", {"model_type": LSTM_MODEL_TYPE})
        self.alphabet.save(directory)


def _has_cpu_lstm_kernel(half_dtype: torch.dtype) -> bool:
    """Where oneDNN has no kernel for `half_dtype`, torch raises an error instead of falling back to its own."""
    return half_dtype == torch.bfloat16 and torch.backends.cpu.get_cpu_capability() == "AVX512"


RECOGNIZER = LstmRecognizer
