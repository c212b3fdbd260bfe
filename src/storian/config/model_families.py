"""The registry of model families. Modules are named by strings, so that planning a study does not import torch."""

from dataclasses import dataclass

NO_MODEL = "none"  # the `model` of a method that starts from random weights
ENCODER_MODEL_TYPES = ("hubert", "wav2vec2", "wav2vec2-conformer", "wav2vec2-bert")
LSTM_MODEL_TYPE = "storian-lstm"
ENCODER_DESCRIPTION = (
    "a HuBERT, wav2vec 2.0, XLS-R, MMS or wav2vec 2.0 conformer encoder, such as facebook/hubert-base-ls960"
)


@dataclass(frozen=True)
class ModelFamilySpec:
    module: str  # defines RECOGNIZER
    model_types: tuple[str, ...]  # the values of `model_type` in config.json that the family can load
    model_description: str  # describes `model_types` in error messages
    is_pretrained: bool = True
    default_weight_bytes: int = 0  # the size of the weights if `model` is NO_MODEL


MODEL_FAMILIES = {
    "whisper": ModelFamilySpec(
        "storian.models.whisper.recognizer", ("whisper",), "a Whisper, such as openai/whisper-small"
    ),
    "encoder": ModelFamilySpec("storian.models.ctc.encoder", ENCODER_MODEL_TYPES, ENCODER_DESCRIPTION),
    "scratch": ModelFamilySpec(
        "storian.models.ctc.scratch",
        ENCODER_MODEL_TYPES,
        ENCODER_DESCRIPTION,
        is_pretrained=False,
        default_weight_bytes=380_000_000,
    ),
    "lstm": ModelFamilySpec(
        "storian.models.ctc.lstm", (), "no model", is_pretrained=False, default_weight_bytes=16_000_000
    ),
}
