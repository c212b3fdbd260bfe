"""Fine-tune the top layers of a pretrained encoder, and its new CTC layer."""

from storian.models.ctc.encoder import EncoderRecognizer
from storian.models.recognizer import Recognizer
from storian.training.method import Method, TrainingContext


class TopLayers(Method):
    def prepare(self, recognizer: Recognizer, stage: TrainingContext) -> None:
        assert isinstance(recognizer, EncoderRecognizer)
        recognizer.freeze_lower_layers(self.options["layers"])


METHOD = TopLayers
