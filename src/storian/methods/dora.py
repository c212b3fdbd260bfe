"""DoRA: LoRA on the direction of each weight matrix, with a separately trained magnitude."""

from dataclasses import replace

from peft import LoraConfig

from storian.methods.lora import Lora


class Dora(Lora):
    def build_peft_config(self) -> LoraConfig:
        return replace(super().build_peft_config(), use_dora=True)


METHOD = Dora
