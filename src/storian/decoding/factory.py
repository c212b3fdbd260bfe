"""Load a model for decoding, with the search or the language router that its run has saved."""

from pathlib import Path

from storian.decoding.ctc_beam_search import CTC_SEARCH_FILE, CtcBeamSearch
from storian.decoding.joint_decoder import attach_saved_search
from storian.decoding.routed_decoder import RoutedDecoder
from storian.models.ctc.recognizer import CtcRecognizer
from storian.models.factory import load_recognizer
from storian.models.recognizer import SpeechDecoder
from storian.models.whisper.recognizer import WhisperRecognizer
from storian.store.routed_runs import read_routes


def load_speech_decoder(
    pretrained_directory: Path | None,
    run_directory: Path | None,
    family: str,
    window: str,
    precision: str,
    is_trained_language: bool = True,
) -> SpeechDecoder:
    """Load the run in `run_directory`, or the pretrained model if that is None.

    Whisper's CTC head covers only the languages that the run was trained on. Unless `is_trained_language`, the head is
    not loaded and the decoder is used alone.
    """
    if pretrained_directory and run_directory and read_routes(run_directory):

        def load_route_decoder(route_directory: Path | None, route_window: str) -> SpeechDecoder:
            return load_speech_decoder(pretrained_directory, route_directory, family, route_window, precision)

        return RoutedDecoder(pretrained_directory, run_directory, load_route_decoder)
    recognizer = load_recognizer(
        pretrained_directory, run_directory, family=family, window=window, precision=precision, trainable=False
    )
    if run_directory and isinstance(recognizer, CtcRecognizer) and (run_directory / CTC_SEARCH_FILE).is_file():
        recognizer.search = CtcBeamSearch.load(run_directory, recognizer.alphabet)
    if run_directory and isinstance(recognizer, WhisperRecognizer) and is_trained_language:
        attach_saved_search(recognizer, run_directory)
    return recognizer
