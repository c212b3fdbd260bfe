import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers already use every core. OpenMP threads that spin while waiting for one slow torch down tenfold.
    os.environ |= {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}

SLOW_FIXTURES = {"get_trained_run", "open_corpora"}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects tests
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # The longest tests start first, so that the workers finish together.
    items.sort(key=lambda item: item.path.parent.name != "workflow")


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("working"))


@pytest.fixture
def enable_cuda_graphs(monkeypatch):
    """Enable CUDA graphs: real ones on a GPU, else an emulation."""
    import torch

    from tests.support.emulated_graphs import emulate_graphs

    monkeypatch.setenv("STORIAN_CUDA_GRAPHS", "1")
    if not torch.cuda.is_available():
        emulate_graphs(monkeypatch)


@pytest.fixture(scope="session")
def open_corpora():
    if not (directory := os.environ.get("STORIAN_CORPORA")):
        pytest.skip("set STORIAN_CORPORA to the directory of the open corpora (docs/development.md)")
    return Path(directory)


@pytest.fixture(scope="session")
def whisper_tiny():
    from storian.models.hub import resolve_model_directory

    return resolve_model_directory("openai/whisper-tiny")


@pytest.fixture(scope="session")
def random_whisper(tmp_path_factory):
    """The directory of a Whisper with a few thousand random weights, and one token for each byte."""
    from random_whisper import save_random_whisper

    directory = tmp_path_factory.mktemp("random-whisper")
    return save_random_whisper(directory, width=16, layers=2, heads=2, inner=32, init_std=0.2)


@pytest.fixture(scope="session")
def random_encoder_factory(tmp_path_factory):
    """A function that saves a small random speech encoder with no CTC layer, and returns its directory."""
    import torch
    from transformers import AutoConfig, AutoModel

    def save_random_encoder(model_type="hubert", **config_overrides):
        sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
        if model_type != "wav2vec2-bert":
            sizes |= {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
        torch.manual_seed(0)
        directory = tmp_path_factory.mktemp(model_type)
        config = AutoConfig.for_model(model_type, initializer_range=0.2, **sizes | config_overrides)
        AutoModel.from_config(config).save_pretrained(directory)
        return directory

    return save_random_encoder


@pytest.fixture(scope="session")
def get_trained_run(tmp_path_factory, random_encoder_factory):
    """A function from a method's name to the directory of its run on the demo's first language. Do not modify that.

    Item 005 is not in the training data. `lora` and `hubert` train for only one epoch.
    """
    from tests.support.studies import DEMO_CORPUS, Study, get_hypotheses_target, get_run_target

    def get_run_name(method):
        return f"{method}.zelmo.all.seed0"

    # xdist workers share the parent of their temporary directories. The first to get the lock trains.
    base_directory = tmp_path_factory.getbasetemp()
    directory = (base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory) / "trained"
    with FileLock(directory.with_suffix(".lock")):
        if not (finished_marker := directory / "finished").exists():
            decoded_methods, other_methods = ["full", "lora", "recommended+replay"], ["hubert+lm", "lora+routed"]
            one_epoch = {"training": {"epochs": 1, "learning_rate": 1e-3}}
            Study(directory, "openai/whisper-tiny").run(
                *(get_hypotheses_target(get_run_name(method), "zelmo") for method in decoded_methods),
                *(get_run_target(get_run_name(method)) for method in other_methods),
                languages={"zelmo": {"path": str(DEMO_CORPUS), "without_items": "SYN1-005", "permitted": "SYN1-006"}},
                training={"epochs": 2, "batch_size": 8},
                methods={"lora": one_epoch, "hubert": one_epoch | {"model": str(random_encoder_factory())}},
                replay_audio=str(DEMO_CORPUS.parent / "synthetic-en"),
                experiments={"transfer": {"methods": [*decoded_methods, *other_methods]}},
            )
            finished_marker.touch()
    return lambda method: directory / "results" / "s" / "runs" / get_run_name(method)
