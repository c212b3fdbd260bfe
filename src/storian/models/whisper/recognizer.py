"""Whisper as a `Recognizer`."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import GenerationConfig, WhisperForConditionalGeneration

from storian.audio.constants import SAMPLE_RATE, Waveform
from storian.errors import StorianError
from storian.models.cuda_graphs import GraphedFunction, are_graphs_enabled
from storian.models.device import DTYPES, copy_to_device, create_autocast_context, resolve_precision
from storian.models.pretrained import load_pretrained_network
from storian.models.recognizer import Emissions, Example, Hypothesis, RecognizerOptions
from storian.models.whisper.ctc_head import CtcHead
from storian.models.whisper.decoder import IncrementalDecoder, TextDecoder
from storian.models.whisper.encoder import (
    EncoderInputs,
    EncoderOutput,
    FeatureAugmentation,
    collate_clips,
    encode_packed,
)
from storian.models.whisper.greedy_search import run_greedy_search
from storian.models.whisper.inference_weights import build_prepacked_linear, patch_linear_layers
from storian.models.whisper.kv_cache import StaticIncrementalDecoder
from storian.models.whisper.static_batch import collate_static_batch, run_static_batch
from storian.models.whisper.tokenizer import ADDED_CHARACTERS_FILE, PROMPT_LENGTH, ExtendedTokenizer
from storian.models.whisper.window import SAMPLES_PER_FRAME, build_window, count_speech_frames
from storian.utils.atomic_files import write_json

ADDED_EMBEDDINGS_FILE, ADDED_EMBEDDINGS_TENSOR = "added_characters.safetensors", "rows"
PROCESSOR_FILE_PATTERNS = ("*token*.json", "vocab.json", "merges.txt", "normalizer.json", "*processor_config.json")


@dataclass(frozen=True)
class ForwardOutput:
    """The result of a teacher-forced forward pass."""

    batch: list[Example]
    labels: list[list[int]]  # each with its prompt and end token
    encoder_output: EncoderOutput
    decoder_states: Tensor  # the last layer's output, packed


# Takes the encoder's output, the clips and the language token.
SearchFunction = Callable[[EncoderOutput, list[Waveform], str | None], list[Hypothesis]]


class WhisperRecognizer:
    def __init__(self, options: RecognizerOptions) -> None:
        assert options.pretrained_directory
        self._pretrained_directory, self._device = options.pretrained_directory, options.device
        self._window_type, self._precision = options.window, resolve_precision(options.precision, options.device)
        model_directory = options.run_directory or options.pretrained_directory
        has_adapter = (model_directory / "adapter_config.json").is_file()
        self.network = _load_network(self._pretrained_directory if has_adapter else model_directory).to(self._device)
        self.network.generation_config = GenerationConfig.from_pretrained(model_directory)
        self.adapter: Any = None
        if has_adapter:
            from peft import PeftModel

            self.adapter = PeftModel.from_pretrained(self.network, model_directory, is_trainable=True)
        self.max_clip_seconds = self.network.config.max_source_positions * SAMPLES_PER_FRAME / SAMPLE_RATE

        tokenizer = ExtendedTokenizer(self._pretrained_directory, options.run_directory)
        self.tokenizer = tokenizer.with_added_characters(options.alphabet)
        mean_embedding = self.network.model.decoder.embed_tokens.weight.detach().mean(0)
        added_embeddings = mean_embedding.repeat(len(self.tokenizer.added_characters), 1)
        if (model_directory / ADDED_EMBEDDINGS_FILE).is_file():
            saved_embeddings = load_file(model_directory / ADDED_EMBEDDINGS_FILE)[ADDED_EMBEDDINGS_TENSOR]
            added_embeddings[: len(saved_embeddings)] = saved_embeddings
        self.decoder = TextDecoder(self.network.model.decoder, nn.Parameter(added_embeddings))

        # Extension points for methods.
        self.auxiliary_weights: dict[str, nn.Parameter] = {}
        self.auxiliary_losses: list[Callable[[ForwardOutput], Tensor]] = []
        self.augment_features: FeatureAugmentation | None = None
        self.ctc_head: CtcHead | None = None
        self.search: SearchFunction = self.decode_greedy

        self._graphed_forward: GraphedFunction | None = None
        self._graphs_enabled = False
        self._lifetime_contexts = ExitStack()
        if not options.trainable:
            self._lifetime_contexts.enter_context(self.use_inference_weights())

    def weights(self) -> dict[str, nn.Parameter]:
        added = {"added_characters": self.decoder.added_embeddings} if self.tokenizer.added_characters else {}
        return dict(self.network.named_parameters()) | added | self.auxiliary_weights

    def initialize_output_vocabulary(self, texts: list[str], language_token: str, total_seconds: float) -> None:
        """Stop suppressing the tokens of `texts`: Whisper treats `:` and `@` as noise, but they can be letters."""
        config = self.network.generation_config
        labels = [self.tokenizer.encode(f" {text}") for text in texts]
        used_tokens, first_tokens = {token for label in labels for token in label}, {label[0] for label in labels}
        config.suppress_tokens = sorted(set(config.suppress_tokens or []) - used_tokens)
        config.begin_suppress_tokens = sorted(set(config.begin_suppress_tokens or []) - first_tokens)
        config.language, config.task, config.forced_decoder_ids = language_token, "transcribe", None

    def enable_feature_cache(self, directory: Path) -> None:
        """Do nothing: Whisper's clips are augmented by default, so a cache would rarely be valid."""

    def forward(self, batch: list[Example]) -> ForwardOutput:
        labels = [self.tokenizer.build_label(example.text, example.tag) for example in batch]
        token_lists = [label[:-1] for label in labels]
        with self.use_autocast():
            encoder_inputs = self._collate_clips([example.samples for example in batch])
            if self._graphs_enabled and torch.is_grad_enabled():
                return ForwardOutput(batch, labels, *self._replay_forward(encoder_inputs, token_lists))
            encoder_output = encode_packed(self.network.model.encoder, encoder_inputs)
            decoder_states = self.decoder.run_teacher_forced(token_lists, encoder_output)
            return ForwardOutput(batch, labels, encoder_output, decoder_states)

    def _replay_forward(self, inputs: EncoderInputs, token_lists: list[list[int]]) -> tuple[EncoderOutput, Tensor]:
        if self._graphed_forward is None:
            function = partial(run_static_batch, self.network.model.encoder, self.decoder)
            parameters = [weight for weight in self.weights().values() if weight.requires_grad]
            self._graphed_forward = GraphedFunction(function, self.network.model, parameters, DTYPES[self._precision])
        batch = collate_static_batch(inputs, token_lists, self._graphed_forward.graphs)
        encoder_states, decoder_states = self._graphed_forward(batch.shape, *batch.inputs)
        encoder_output = EncoderOutput(encoder_states.index_select(0, batch.frame_indices), inputs.packing, inputs.bias)
        return encoder_output, decoder_states.index_select(0, batch.token_indices)

    @contextmanager
    def use_graphs(self) -> Iterator[None]:
        self._graphs_enabled = True
        try:
            yield
        finally:
            self._graphs_enabled = False

    def release_graphs(self) -> None:
        self._graphed_forward = None

    def loss(self, batch: list[Example]) -> Tensor:
        with self.use_autocast():
            output = self.forward(batch)
            targets = copy_to_device(self._device, [token for label in output.labels for token in label[1:]])
            cross_entropy = self.decoder.compute_loss(output.decoder_states, targets)
            return sum((compute_loss(output) for compute_loss in self.auxiliary_losses), cross_entropy)

    def use_autocast(self) -> AbstractContextManager[Any]:
        return create_autocast_context(self._precision, self._device)

    @contextmanager
    def use_inference_weights(self) -> Iterator[None]:
        """Use faster copies of the linear layers. In this context, no weight may change or need a gradient."""
        dtype, previous_output_layer = DTYPES[self._precision], self.decoder.prepacked_output_layer
        with patch_linear_layers(self.network.model, dtype):
            self.decoder.prepacked_output_layer = previous_output_layer or build_prepacked_linear(
                self.decoder.get_output_weight(), None, dtype
            )
            try:
                yield
            finally:
                self.decoder.prepacked_output_layer = previous_output_layer

    def count_targets(self, example: Example) -> int:
        return len(self.tokenizer.build_label(example.text, example.tag)) - 1

    def estimate_training_bytes(self, example: Example) -> int:
        config = self.network.config
        # The numbers of fp32 vectors of the hidden size that the layers retain for the backward pass.
        vectors_per_frame = 10 + 18 * config.encoder_layers + 2 * config.decoder_layers
        vectors_per_token = 22 * config.decoder_layers + 2 * len(self.tokenizer) // config.d_model
        frame_count = self._count_window_frames(len(example.samples))
        vector_count = frame_count * vectors_per_frame + self.count_targets(example) * vectors_per_token
        element_count = config.d_model * vector_count
        if self._precision == "fp32":
            return int(4 * element_count)
        return int(2.5 * element_count + 2 * config.encoder_layers * config.encoder_attention_heads * frame_count**2)

    def estimate_decoding_bytes(self, sample_count: int) -> int:
        config = self.network.config
        vector_count = self._count_window_frames(sample_count) * (12 + 3 * config.decoder_layers)
        return int(4 * (config.d_model * vector_count + 3 * len(self.tokenizer)))

    @torch.no_grad()
    def transcribe(self, clips: list[Waveform], tag: str | None) -> list[Hypothesis]:
        with self.use_inference_weights(), self.use_autocast():
            return self.search(self.encode_audio(clips), clips, tag)

    def encode_audio(self, clips: Sequence[Waveform], layer_outputs: list[Tensor] | None = None) -> EncoderOutput:
        """Run the encoder. Each layer's output is appended to `layer_outputs`."""
        return encode_packed(self.network.model.encoder, self._collate_clips(clips), layer_outputs)

    @torch.no_grad()
    def compute_emissions(self, clips: list[Waveform], encoder_output: EncoderOutput | None = None) -> list[Emissions]:
        """Apply the CTC head, to `encoder_output` if the clips are already encoded."""
        if self.ctc_head is None:
            raise StorianError("This Whisper model has no CTC head. Use a run of `recommended` or of a CTC method.")
        with self.use_inference_weights(), self.use_autocast():
            logprobs = self.ctc_head(encoder_output or self.encode_audio(clips), clips)
        frame_seconds = SAMPLES_PER_FRAME / SAMPLE_RATE
        return [Emissions(clip_logprobs, frame_seconds, self.ctc_head.alphabet) for clip_logprobs in logprobs]

    def decode_greedy(
        self, encoder_output: EncoderOutput, clips: list[Waveform], language_token: str | None
    ) -> list[Hypothesis]:
        """A `SearchFunction` that uses only the decoder."""
        durations = [len(clip) / SAMPLE_RATE for clip in clips]
        decoder_class = StaticIncrementalDecoder if are_graphs_enabled(self._device) else IncrementalDecoder
        decoder = decoder_class(self.decoder, encoder_output)
        return run_greedy_search(decoder, self.tokenizer, self.network.generation_config, durations, language_token)

    def decode_ctc_greedy(
        self, encoder_output: EncoderOutput, clips: list[Waveform], language_token: str | None
    ) -> list[Hypothesis]:
        """A `SearchFunction` that uses only the CTC head. It estimates no confidence, and reports 1."""
        return [
            Hypothesis(emissions.decode_greedy(), 1.0, language_token or "")
            for emissions in self.compute_emissions(clips, encoder_output)
        ]

    @torch.no_grad()
    def compute_hidden_states(self, example: Example) -> dict[str, Tensor]:
        encoder_layer_outputs: list[Tensor] = []
        decoder_layer_outputs: list[Tensor] = []
        with self.use_autocast():
            encoder_output = self.encode_audio([example.samples], encoder_layer_outputs)
            # Only the base model's tokens are used, so that its positions match those of an adapted model.
            tokens = self.tokenizer.without_added_characters().build_label(example.text, example.tag)[:-1]
            self.decoder.run_teacher_forced([tokens], encoder_output, decoder_layer_outputs)
        frame_count = count_speech_frames(len(example.samples))
        return {
            "encoder": torch.stack([states[:frame_count] for states in encoder_layer_outputs]),
            "decoder": torch.stack([states[PROMPT_LENGTH:] for states in decoder_layer_outputs]),
        }

    def save(self, directory: Path) -> None:
        """Save in the format of transformers or peft, so that a run can be loaded without Storian."""
        (self.adapter or self.network).save_pretrained(directory)
        (directory / "README.md").unlink(missing_ok=True)  # peft's blank model card
        self.network.generation_config.save_pretrained(directory)
        for pattern in PROCESSOR_FILE_PATTERNS:
            for path in self._pretrained_directory.glob(pattern):
                shutil.copyfile(path, directory / path.name)
        if self.tokenizer.added_characters:
            write_json(directory / ADDED_CHARACTERS_FILE, self.tokenizer.added_characters)
            embeddings = self.decoder.added_embeddings.detach().cpu()
            save_file({ADDED_EMBEDDINGS_TENSOR: embeddings}, directory / ADDED_EMBEDDINGS_FILE)

    def _collate_clips(self, clips: Sequence[Waveform]) -> EncoderInputs:
        augment_features = self.augment_features if torch.is_grad_enabled() else None
        return collate_clips(self.network.model.encoder, clips, self._window_type, augment_features)

    def _count_window_frames(self, sample_count: int) -> int:
        total_frames = self.network.config.max_source_positions
        return len(build_window(count_speech_frames(sample_count), total_frames, self._window_type).positions)


def _load_network(directory: Path) -> Any:
    network = load_pretrained_network(WhisperForConditionalGeneration, directory)
    if network.proj_out.weight is not network.model.decoder.embed_tokens.weight:
        raise StorianError(
            f"The model in {directory} is not a standard Whisper: its output layer is not tied to its token "
            "embeddings. Use another model."
        )
    network.model.encoder.embed_positions.requires_grad_(False)  # fixed sinusoids
    return network


RECOGNIZER = WhisperRecognizer
