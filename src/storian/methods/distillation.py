"""Learning without forgetting: a KL term keeps each token's distribution near that of the stage's initial model."""

import copy

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from storian.models.recognizer import Recognizer
from storian.models.whisper.recognizer import ForwardOutput, WhisperRecognizer
from storian.training.method import Method, TrainingContext


class Distillation(Method):
    def prepare(self, recognizer: Recognizer, stage: TrainingContext) -> None:
        assert isinstance(recognizer, WhisperRecognizer)
        self.student = recognizer
        self.teacher = copy.copy(recognizer)
        self.teacher.network, self.teacher.decoder = copy.deepcopy((recognizer.network, recognizer.decoder))
        self.has_replay = "replay" in stage.task.recipe.additions
        recognizer.auxiliary_losses.append(self._compute_distillation_loss)

    def _compute_distillation_loss(self, output: ForwardOutput) -> Tensor:
        """With replay, use only the replayed examples, because the teacher was not trained on the new language."""
        indices = [index for index, example in enumerate(output.batch) if example.replayed or not self.has_replay]
        if not indices:
            return output.decoder_states.new_zeros(())
        with torch.no_grad():
            teacher_states = self.teacher.forward([output.batch[index] for index in indices]).decoder_states
            teacher_logits = self.teacher.decoder.compute_logits(teacher_states)
        states_by_example = output.decoder_states.split([len(label) - 1 for label in output.labels])
        student_logits = self.student.decoder.compute_logits(torch.cat([states_by_example[index] for index in indices]))
        student_logprobs = student_logits.float().log_softmax(-1)
        teacher_logprobs = teacher_logits.float().log_softmax(-1)
        loss_weight: float = self.options["imitation"]
        return loss_weight * kl_div(student_logprobs, teacher_logprobs, reduction="sum", log_target=True)


METHOD = Distillation
