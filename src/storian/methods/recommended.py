"""Whisper trained with an auxiliary CTC head and speed perturbation, and decoded by joint CTC/attention beam search."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import ctc_loss
from torch.nn.utils.rnn import pad_sequence

from storian.audio.constants import SAMPLE_RATE
from storian.decoding.joint_beam_search import JointSearchWeights
from storian.decoding.joint_decoder import JointDecoder, save_search_weights
from storian.methods.joint_search_tuning import TuningResult, tune_search_weights
from storian.models.alphabet import BLANK_ID, Alphabet
from storian.models.device import copy_to_device
from storian.models.recognizer import Example, Recognizer
from storian.models.whisper.ctc_head import CTC_HEAD_WEIGHTS_FILE, CtcHead
from storian.models.whisper.recognizer import ForwardOutput, WhisperRecognizer
from storian.models.whisper.window import SAMPLES_PER_FRAME
from storian.text.ngram_model import NgramModel
from storian.text.ngram_training import ARPA_FILE, train_ngram_model
from storian.training.augmentation import apply_spec_augment, perturb_speed
from storian.training.method import Method, TrainingContext, ValidationFunction

CTC_HEAD_PREFIX = "ctc_head"  # of its parameter names, which plugins see and checkpoints store
CTC_HEAD_LEARNING_RATE = 3e-3
NGRAM_ORDER = 6


class Recommended(Method):
    def prepare(self, recognizer: Recognizer, stage: TrainingContext) -> None:
        assert isinstance(recognizer, WhisperRecognizer)
        self.recognizer = recognizer
        self.context = stage
        datasets = (stage.task.dataset, *stage.task.previous_datasets)
        self.training_utterances = [utterance for dataset in datasets for utterance in dataset.train]
        self.training_texts = [utterance.text for utterance in self.training_utterances]
        self.tuning_result: TuningResult | None = None  # set if the saved model uses the joint search

        # The embeddings are half of whisper-tiny's parameters, and the language never uses most of their tokens.
        recognizer.network.model.decoder.embed_tokens.requires_grad_(False)
        self.masking_rng = np.random.default_rng(0)  # `mix` replaces it at each step
        if self.options["masking"]:
            recognizer.augment_features = self._mask_features
        self.ctc_head = self._create_ctc_head().to(recognizer.network.device) if self.options["ctc_weight"] else None
        if self.ctc_head:
            recognizer.ctc_head = self.ctc_head
            recognizer.auxiliary_weights |= dict(self.ctc_head.named_parameters(CTC_HEAD_PREFIX))
            recognizer.auxiliary_losses.append(self._compute_ctc_loss)
            # For validation: faster than the decoder, and its CER varies less from epoch to epoch.
            recognizer.search = recognizer.decode_ctc_greedy

    def rate_of(self, name: str) -> float:
        if name.startswith(CTC_HEAD_PREFIX):
            return CTC_HEAD_LEARNING_RATE / self.context.data_loader.config.learning_rate
        return float(self.options["decoder_rate"]) if name.startswith("model.decoder") else 1.0

    def mix(self, batch: list[Example], random: np.random.Generator) -> list[Example]:
        (self.masking_rng,) = random.spawn(1)
        max_change = self.options["speed"]
        return [replace(example, samples=perturb_speed(example.samples, max_change, random)) for example in batch]

    def finish(self, recognizer: Recognizer, validate: ValidationFunction) -> bool:
        """Train the n-gram model, tune the joint search, and select it unless greedy decoding has a lower CER."""
        if not self.ctc_head:
            return False
        with tempfile.TemporaryDirectory() as directory_name:
            arpa_path = Path(directory_name) / ARPA_FILE
            train_ngram_model(self.training_texts, NGRAM_ORDER, arpa_path.parent)
            self.arpa_bytes, ngram_model = arpa_path.read_bytes(), NgramModel(arpa_path)
        joint_decoder = JointDecoder(self.recognizer, self.ctc_head, ngram_model, JointSearchWeights())
        self.recognizer.search = self.recognizer.decode_greedy
        if result := tune_search_weights(joint_decoder, self.context.task.training_datasets):
            cers = result.validation_cers
            self.context.notes["search"] = {"validation_cers": cers, "weighing": result.weights_with_lm.to_json()}
            # With only minutes of speech, or thousands of distinct characters, greedy decoding can be better.
            if cers["joint"] <= cers["greedy"]:
                self.tuning_result = result
                joint_decoder.weights = result.weights_with_lm
                self.recognizer.search = joint_decoder
        return True

    def save(self, folder: Path) -> None:
        if self.ctc_head:
            self.ctc_head.save(folder)
        if result := self.tuning_result:
            save_search_weights(folder, result.weights_with_lm, result.weights_without_lm)
            if result.weights_with_lm.lm_weight:
                (folder / ARPA_FILE).write_bytes(self.arpa_bytes)

    def _mask_features(self, features: Tensor) -> None:
        apply_spec_augment(features, self.options["masking"], self.masking_rng)

    def _create_ctc_head(self) -> CtcHead:
        """Initialize the output bias to the symbols' log priors, then copy the parent run's head if it has one."""
        head = CtcHead(self.recognizer.network.config.d_model, Alphabet("".join(self.training_texts)))
        total_seconds = sum(utterance.duration for utterance in self.training_utterances)
        frame_count = total_seconds * SAMPLE_RATE / SAMPLES_PER_FRAME
        head.output.bias.data = torch.tensor(head.alphabet.compute_log_priors(self.training_texts, frame_count))
        parent_directory = self.context.parent
        if parent_directory and (parent_directory / CTC_HEAD_WEIGHTS_FILE).is_file():
            head.copy_parent_weights(CtcHead.load(parent_directory))
        return head

    def _compute_ctc_loss(self, output: ForwardOutput) -> Tensor:
        """Skip pseudo-labelled examples, whose text is not in the head's alphabet."""
        assert self.ctc_head
        batch_logprobs = self.ctc_head(output.encoder_output, [example.samples for example in output.batch])
        indices = [index for index, example in enumerate(output.batch) if not example.is_pseudo_labeled]
        if not indices:
            return output.decoder_states.new_zeros(())
        logprobs = [batch_logprobs[index] for index in indices]
        labels = [self.ctc_head.alphabet.encode(output.batch[index].text) for index in indices]
        targets = np.array([symbol for label in labels for symbol in label], np.int64)
        loss = ctc_loss(
            pad_sequence(logprobs),
            copy_to_device(logprobs[0].device, targets),
            list(map(len, logprobs)),  # type: ignore[arg-type]
            list(map(len, labels)),  # type: ignore[arg-type]
            blank=BLANK_ID,
            reduction="sum",
            zero_infinity=True,  # a label with more characters than frames still trains the decoder
        )
        return float(self.options["ctc_weight"]) * loss


METHOD = Recommended
