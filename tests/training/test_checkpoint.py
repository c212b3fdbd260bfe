from dataclasses import fields

import pytest
import torch

from storian.training.checkpoint import CheckpointManager
from storian.training.data_loader import TrainingDataLoader
from storian.training.trainer import TrainerState, train_model
from storian.utils.signals import Interrupted
from tests.support.samples import make_utterance
from tests.support.training import FakeAudioTable, create_lora, create_train_step


@pytest.fixture
def checkpoint_manager(tmp_path):
    return CheckpointManager(tmp_path / "run.checkpoint", tmp_path)


def train_one_epoch(model_directory, checkpoint_manager, validate=lambda: {"cer": 50.0}):
    train_step = create_train_step(model_directory, create_lora(rank=2), epochs=1, batch_size=1)
    utterances = [make_utterance(name, "ta") for name in ("u0", "u1")]
    data_loader = TrainingDataLoader(utterances, FakeAudioTable(), "mi", train_step.config, seed=0)
    return train_model("test", train_step, data_loader, validate, checkpoint_manager)


@pytest.fixture
def checkpoint_path(random_whisper, checkpoint_manager):
    """The checkpoint of a training that was interrupted after two steps."""

    def interrupt():
        raise Interrupted

    with pytest.raises(Interrupted):
        train_one_epoch(random_whisper, checkpoint_manager, validate=interrupt)
    return checkpoint_manager.path


def test_training_resumes_from_a_checkpoint(random_whisper, checkpoint_manager, checkpoint_path):
    assert train_one_epoch(random_whisper, checkpoint_manager).resumed_at_steps == [2]


def test_stored_keys_are_those_of_the_checkpoint_format(checkpoint_path):
    """A checkpoint outlives an upgrade. If this fails, restore the keys or raise CHECKPOINT_FORMAT."""
    checkpoint = torch.load(checkpoint_path, weights_only=True)
    assert checkpoint.pop("format") == 1
    assert {section: " ".join(sorted(values)) for section, values in checkpoint.items()} == {
        "train_step": "optimizer parameters scaler",
        "trainer": "best_epoch best_parameters best_score curves elapsed_seconds epoch_losses "
        "epochs_without_improvement resumed_at_steps step_count",
    }
    assert checkpoint["train_step"]["optimizer"]["param_groups"][0]["lr_multiplier"] == 1


def test_state_dict_preserves_every_trainer_state_field():
    state = TrainerState(*(f"value of {field.name}" for field in fields(TrainerState)))
    assert TrainerState.from_state_dict(state.state_dict()) == state


def truncate_checkpoint(path):
    path.write_bytes(path.read_bytes()[:-100])


def write_release_0_3_checkpoint(path):
    torch.save({"updater": {"weights": {}, "optimizer": {}}, "history": {"steps": 2, "losses": []}}, path)


def raise_checkpoint_format(path):
    checkpoint = torch.load(path, weights_only=True)
    torch.save(checkpoint | {"format": checkpoint["format"] + 1}, path)


@pytest.mark.parametrize("modify_file", [truncate_checkpoint, write_release_0_3_checkpoint, raise_checkpoint_format])
def test_unreadable_checkpoint_restarts_training(random_whisper, checkpoint_manager, checkpoint_path, modify_file):
    modify_file(checkpoint_path)
    state = train_one_epoch(random_whisper, checkpoint_manager)
    assert (state.resumed_at_steps, state.step_count) == ([], 2)


def test_failed_save_keeps_the_previous_checkpoint(checkpoint_manager, monkeypatch):
    def write_partially(state, file):
        file.write(b"partial")
        raise OSError("No space left on device")

    assert checkpoint_manager.save({"step": 1})
    monkeypatch.setattr(torch, "save", write_partially)
    assert not checkpoint_manager.save({"step": 2})
    assert checkpoint_manager.load() == {"step": 1}
    assert list(checkpoint_manager.path.parent.iterdir()) == [checkpoint_manager.path]
