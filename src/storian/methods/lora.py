"""LoRA: low-rank adapters on a frozen model."""

from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import nn

from storian.models.recognizer import Recognizer
from storian.training.method import Method, TrainingContext

ENCODER_MODULE_PATTERN = r".*encoder\.layers\.\d+\.self_attn\.(q|k|v|out)_proj"
DECODER_MODULE_PATTERN = r".*decoder\.layers\.\d+\.((self|encoder)_attn\.(q|k|v|out)_proj|fc1|fc2)"
TARGET_MODULE_PATTERNS = {
    "encoder": ENCODER_MODULE_PATTERN,
    "decoder": DECODER_MODULE_PATTERN,
    "both": f"{ENCODER_MODULE_PATTERN}|{DECODER_MODULE_PATTERN}",
}


class Lora(Method):
    def prepare(self, recognizer: Recognizer, stage: TrainingContext) -> None:
        peft_config = self.build_peft_config()
        if recognizer.adapter is None:  # otherwise the parent run's adapter continues training
            recognizer.adapter = get_peft_model(recognizer.network, peft_config)
        # peft would cast each input to fp32, only for autocast to round it again. DoRA's norms need the precision.
        for layer in get_lora_layers(recognizer):
            set_input_casting(layer, enabled=peft_config.use_dora)

    def build_peft_config(self) -> LoraConfig:
        target_modules = TARGET_MODULE_PATTERNS[self.options["part"]]
        return LoraConfig(r=self.options["rank"], lora_alpha=self.options["alpha"], target_modules=target_modules)


def get_lora_layers(recognizer: Recognizer) -> list[LoraLayer]:
    return [module for module in recognizer.network.modules() if isinstance(module, LoraLayer)]


def set_input_casting(layer: LoraLayer, enabled: bool) -> None:
    """Set whether `layer` casts its input to the adapter's dtype. Uses an undocumented peft attribute."""
    layer.cast_input_dtype_enabled = enabled


def get_lora_matrices(layer: LoraLayer, adapter_name: str) -> tuple[nn.Parameter, nn.Parameter]:
    """Return A, shape (rank, inputs), and B, shape (outputs, rank). Uses undocumented peft attributes."""
    return layer.lora_A[adapter_name].weight, layer.lora_B[adapter_name].weight


METHOD = Lora
