"""The joint beam search as a `SearchFunction` of a Whisper recognizer, and the storage of its weights."""

import math
from pathlib import Path

from storian.audio.constants import Waveform
from storian.decoding.joint_beam_search import (
    BeamHypothesis,
    JointBeamSearch,
    JointSearchWeights,
    select_best_hypothesis,
)
from storian.models.recognizer import Hypothesis
from storian.models.whisper.ctc_head import CTC_HEAD_WEIGHTS_FILE, CtcHead
from storian.models.whisper.encoder import EncoderOutput
from storian.models.whisper.recognizer import WhisperRecognizer
from storian.store.run_record import EXTRA_TEXT_DIRECTORY_NAME
from storian.text.ngram_model import NgramModel
from storian.text.ngram_training import ARPA_FILE
from storian.text.word_model import LanguageModel, WordModel
from storian.utils.atomic_files import read_json, write_json

JOINT_SEARCH_FILE = "joint_search.json"
WITH_LM_KEY, WITHOUT_LM_KEY = "with_ngrams", "without_ngrams"
PRUNING_KEY = "pruning"


class JointDecoder:
    def __init__(
        self,
        recognizer: WhisperRecognizer,
        ctc_head: CtcHead,
        language_model: LanguageModel | None,
        weights: JointSearchWeights,
        pruning_weights: JointSearchWeights | None = None,
    ) -> None:
        """The search prunes with `pruning_weights`, or the default ones. `weights` select from its n-best lists."""
        self._pruning_weights = pruning_weights or JointSearchWeights()
        self.recognizer, self.ctc_head, self.weights = recognizer, ctc_head, weights
        self._beam_search = JointBeamSearch(recognizer.tokenizer, ctc_head.alphabet, language_model)

    def search_hypotheses(
        self, encoder_output: EncoderOutput, clips: list[Waveform], language_token: str
    ) -> list[list[BeamHypothesis]]:
        """Return an n-best list for each clip.

        The search always uses the pruning weights, so that `self.weights` rescore the lists that they were tuned on.
        """
        ctc_logprobs = self.ctc_head(encoder_output, clips)
        return self._beam_search.search(
            self.recognizer.decoder, encoder_output, ctc_logprobs, language_token, self._pruning_weights
        )

    def __call__(
        self, encoder_output: EncoderOutput, clips: list[Waveform], language_token: str | None
    ) -> list[Hypothesis]:
        assert language_token
        n_best_lists = self.search_hypotheses(encoder_output, clips, language_token)
        best_hypotheses = (select_best_hypothesis(n_best, self.weights) for n_best in n_best_lists)
        return [Hypothesis(best.text.strip(), _compute_confidence(best), language_token) for best in best_hypotheses]


def save_search_weights(
    directory: Path, weights_with_lm: JointSearchWeights, weights_without_lm: JointSearchWeights
) -> None:
    """Save both sets of weights, since an export omits the n-gram model, which reproduces training transcripts."""
    stored = {WITH_LM_KEY: weights_with_lm.to_json(), WITHOUT_LM_KEY: weights_without_lm.to_json()}
    write_json(directory / JOINT_SEARCH_FILE, stored)


def save_text_search_weights(directory: Path, weights: JointSearchWeights, pruning_weights: JointSearchWeights) -> None:
    """Save the weights for the language model in `directory`, which includes extra text."""
    write_json(directory / JOINT_SEARCH_FILE, {WITH_LM_KEY: weights.to_json(), PRUNING_KEY: pruning_weights.to_json()})


def attach_saved_search(recognizer: WhisperRecognizer, directory: Path) -> None:
    """Give `recognizer` the CTC head and the joint search that `directory` holds, if any."""
    has_search = (directory / JOINT_SEARCH_FILE).is_file()
    if not (has_search or (directory / CTC_HEAD_WEIGHTS_FILE).is_file()):
        return
    recognizer.ctc_head = ctc_head = CtcHead.load(directory).to(recognizer.network.device)
    if (text_directory := directory / EXTRA_TEXT_DIRECTORY_NAME).is_dir():
        stored = read_json(text_directory / JOINT_SEARCH_FILE)
        weights, pruning_weights = (JointSearchWeights.from_json(stored[key]) for key in (WITH_LM_KEY, PRUNING_KEY))
        recognizer.search = JointDecoder(recognizer, ctc_head, WordModel.load(text_directory), weights, pruning_weights)
    elif has_search:
        language_model = NgramModel(directory / ARPA_FILE) if (directory / ARPA_FILE).is_file() else None
        stored = read_json(directory / JOINT_SEARCH_FILE)[WITH_LM_KEY if language_model else WITHOUT_LM_KEY]
        recognizer.search = JointDecoder(recognizer, ctc_head, language_model, JointSearchWeights.from_json(stored))


def _compute_confidence(hypothesis: BeamHypothesis) -> float:
    """Return the product of the decoder's and the CTC head's probabilities, as a geometric mean over characters."""
    return math.exp(min(hypothesis.decoder_logprob + hypothesis.ctc_logprob, 0) / (len(hypothesis.text) + 1))
