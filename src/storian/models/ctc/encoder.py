"""A pretrained speech encoder with a new CTC layer, computed by transformers' own modules."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoFeatureExtractor,
    AutoModel,
    AutoModelForCTC,
    SeamlessM4TFeatureExtractor,
    Wav2Vec2CTCTokenizer,
    Wav2Vec2FeatureExtractor,
)
from transformers.masking_utils import create_bidirectional_mask

from storian.audio.constants import SAMPLE_RATE, Waveform
from storian.models.alphabet import BLANK_ID, BLANK_TOKEN, VOCABULARY_FILE
from storian.models.ctc.recognizer import CtcRecognizer
from storian.models.pretrained import load_pretrained_network
from storian.models.recognizer import Example, RecognizerOptions

CONFIG_OVERRIDES = {
    "mask_time_prob": 0.0,
    "mask_feature_prob": 0.0,
    "layerdrop": 0.0,
    "add_adapter": False,  # it would downsample the frames by a factor of 8
    # Dropout remains on each layer's output. Inside the layers it takes 40 % of a step on a CPU.
    "attention_dropout": 0.0,
    "activation_dropout": 0.0,
}
CONFORMER_TYPES = ("wav2vec2-conformer", "wav2vec2-bert")


class EncoderRecognizer(CtcRecognizer):
    def __init__(self, options: RecognizerOptions) -> None:
        super().__init__(options)
        if options.run_directory:
            self.network = load_pretrained_network(AutoModelForCTC, options.run_directory)
        else:
            self.network = self._create_network(options.pretrained_directory)
        self.network.to(self._device).eval()
        self._config, self._encoder = self.network.config, self.network.base_model.encoder
        model_directory = options.run_directory or options.pretrained_directory
        self._feature_extractor = _load_feature_extractor(model_directory, self._config.model_type)
        self._frozen_layer_count, self._is_frontend_frozen = 0, False
        self._cache_directory: Path | None = None

    def _create_network(self, pretrained_directory: Path | None) -> Any:
        assert pretrained_directory
        config = self._override_config(AutoConfig.from_pretrained(pretrained_directory))
        with torch.device("meta"):
            network = AutoModelForCTC.from_config(config)
        base_model = load_pretrained_network(AutoModel, pretrained_directory, config=config)
        setattr(network, network.base_model_prefix, base_model)
        network.lm_head = nn.Linear(config.hidden_size, config.vocab_size)
        return network

    def _override_config(self, config: Any) -> Any:
        config.update(CONFIG_OVERRIDES | {"vocab_size": len(self.alphabet), "pad_token_id": BLANK_ID})
        config.update({"bos_token_id": None, "eos_token_id": None})
        return config

    @property
    def _max_padding_fraction(self) -> float:
        # A conformer's convolutions read the padding regardless of the attention mask.
        return 0 if self._config.model_type in CONFORMER_TYPES else super()._max_padding_fraction

    def freeze_lower_layers(self, trainable_layer_count: int) -> None:
        """Freeze everything except the top `trainable_layer_count` layers and the CTC layer."""
        self._frozen_layer_count = max(len(self._encoder.layers) - trainable_layer_count, 0)
        self._is_frontend_frozen = True
        self.network.requires_grad_(False)
        for module in (self._encoder.layers[self._frozen_layer_count :], self.network.lm_head):
            module.requires_grad_(True)

    def enable_feature_cache(self, directory: Path) -> None:
        self._cache_directory = directory if self._is_frontend_frozen else None

    def _compute_features(self, clip: Waveform) -> Tensor:
        if not self._cache_directory:
            return self._run_frontend(clip)
        path = self._cache_directory / f"{hashlib.sha256(clip.tobytes()).hexdigest()[:32]}.npy"
        if not path.is_file():
            np.save(path, self._run_frontend(clip).cpu().numpy())
        return torch.from_numpy(np.load(path)).to(self._device)

    def _run_frontend(self, clip: Waveform) -> Tensor:
        """Return the input of the first trainable transformer layer.

        Clips are not batched here, since the first convolution's normalization would include the padding.
        """
        self._set_training_mode(allow_dropout=not self._is_frontend_frozen)
        extractor = self._feature_extractor
        encoded = extractor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt", pad_to_multiple_of=None)
        inputs = encoded[extractor.model_input_names[0]].to(self._device)
        return run_until_layer(self.network.base_model, inputs, self._frozen_layer_count)[0].float()

    def _compute_logits(self, features: Tensor, lengths: Tensor) -> Tensor:
        self._set_training_mode(allow_dropout=True)
        states = run_from_layer(self.network.base_model, features, lengths, self._frozen_layer_count)
        logits: Tensor = self.network.lm_head(self.network.dropout(states))
        return logits

    def _set_training_mode(self, allow_dropout: bool) -> None:
        is_training = allow_dropout and torch.is_grad_enabled()
        if self.network.training != is_training:
            self.network.train(is_training)
            for module in self.network.modules():
                if isinstance(module, nn.BatchNorm1d):
                    module.eval()  # the statistics of a single clip are unreliable, and checkpoints omit buffers

    def estimate_training_bytes(self, example: Example) -> int:
        layer_count = len(self._encoder.layers) - self._frozen_layer_count
        bytes_per_frame = 4 * self._config.hidden_size * 30 * layer_count
        bytes_per_sample = 0 if self._is_frontend_frozen else 4 * 512  # the activations of the convolutions
        return int(len(example.samples) * (bytes_per_frame / self.frame_geometry.hop_samples + bytes_per_sample))

    def estimate_decoding_bytes(self, sample_count: int) -> int:
        bytes_per_frame = 4 * (20 * self._config.hidden_size + 3 * len(self.alphabet))
        return int(bytes_per_frame * sample_count / self.frame_geometry.hop_samples)

    @torch.no_grad()
    def compute_hidden_states(self, example: Example) -> dict[str, Tensor]:
        layer_outputs: list[Tensor] = []
        hooks = [
            layer.register_forward_hook(lambda layer, inputs, output: layer_outputs.append(output[0]))
            for layer in self._encoder.layers
        ]
        self.compute_logprobs([np.asarray(example.samples)])
        for hook in hooks:
            hook.remove()
        return {"encoder": torch.stack(layer_outputs)}

    def save(self, directory: Path) -> None:
        """Save in transformers' format, with a tokenizer and a feature extractor, so that other tools can load it."""
        self.network.save_pretrained(directory)
        self._feature_extractor.save_pretrained(directory)
        self.alphabet.save(directory)
        Wav2Vec2CTCTokenizer(
            str(directory / VOCABULARY_FILE),
            bos_token=None,
            eos_token=None,
            pad_token=BLANK_TOKEN,
            unk_token=BLANK_TOKEN,
            word_delimiter_token=self.alphabet.space_token,
        ).save_pretrained(directory)


class _StopForward(Exception):
    """Aborts a forward pass. Its argument is the input of the layer that was reached."""


def run_until_layer(base_model: Any, inputs: Tensor, layer_index: int) -> Tensor:
    """Return the input of transformer layer `layer_index`, without running it or the layers above.

    transformers has no public interface for a partial forward pass, so a hook raises an exception.
    """

    def stop_forward(layer: nn.Module, layer_inputs: tuple[Tensor, ...]) -> None:
        raise _StopForward(layer_inputs[0])

    with base_model.encoder.layers[layer_index].register_forward_pre_hook(stop_forward):
        try:
            base_model(inputs)
        except _StopForward as stop:
            states: Tensor = stop.args[0]
    return states


def run_from_layer(base_model: Any, states: Tensor, lengths: Tensor, layer_index: int) -> Tensor:
    """Complete the forward pass of `run_until_layer` on `states`, a padded batch of (clips, frames, hidden size).

    This calls the layers as transformers' encoders do internally, which is not a public interface.
    """
    config, encoder = base_model.config, base_model.encoder
    layer_arguments: dict[str, Any] = {}
    if config.model_type not in CONFORMER_TYPES:
        is_valid = torch.arange(states.shape[1], device=lengths.device) < lengths[:, None]
        layer_arguments["attention_mask"] = create_bidirectional_mask(config, states, is_valid)
    elif encoder.embed_positions is not None:
        layer_arguments["relative_position_embeddings"] = encoder.embed_positions(states)
    for layer in encoder.layers[layer_index:]:
        states = layer(states, **layer_arguments)
    if config.model_type == "wav2vec2-conformer" or getattr(config, "do_stable_layer_norm", False):
        states = encoder.layer_norm(states)
    return states


def _load_feature_extractor(directory: Path | None, model_type: str) -> Any:
    if directory and any(directory.glob("*processor_config.json")):
        return AutoFeatureExtractor.from_pretrained(directory)
    return SeamlessM4TFeatureExtractor() if model_type == "wav2vec2-bert" else Wav2Vec2FeatureExtractor()


RECOGNIZER = EncoderRecognizer
