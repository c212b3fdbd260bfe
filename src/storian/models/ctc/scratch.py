"""A speech encoder with a CTC layer, trained from random weights."""

from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModelForCTC, HubertConfig

from storian.models.ctc.encoder import EncoderRecognizer


class ScratchRecognizer(EncoderRecognizer):
    def _create_network(self, pretrained_directory: Path | None) -> Any:
        """Use only the architecture of the model in `pretrained_directory`."""
        # transformers' default config is HuBERT Base, so it needs no download.
        config = AutoConfig.from_pretrained(pretrained_directory) if pretrained_directory else HubertConfig()
        return AutoModelForCTC.from_config(self._override_config(config), dtype="float32")


RECOGNIZER = ScratchRecognizer
