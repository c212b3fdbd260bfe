"""The run key changes with everything that affects a run's weights, and with nothing else."""

from dataclasses import replace
from pathlib import Path

import pytest

from storian.config.algorithm_versions import ALGORITHM_VERSIONS, DEPENDENCIES, INITIAL_VERSION
from storian.config.method_registry import METHODS, MODIFIERS
from storian.config.sections import TextNormalizationConfig, TrainingConfig
from storian.training.task import LanguageDataset, TrainingTask
from tests.support.configs import build_study_config
from tests.support.samples import make_utterance

DATASET = LanguageDataset(
    language_token="mi",
    normalization=TextNormalizationConfig(),
    train=[make_utterance("1", "ka", audio_digest="a1"), make_utterance("2", "ki", audio_digest="a2")],
    validation=[make_utterance("3", "ku", audio_digest="a3")],
    loss_validation=[],
    audio_directory=Path("audio"),
)
PLUGIN = "from storian import Method\n\nclass Mine(Method):\n    def rate_of(self, name):\n        return 2.0\n"
# A value other than the default for each setting of `training`, and for each option of a method.
OTHER_TRAINING_VALUES = {
    "epochs": 3,
    "patience": 1,
    "batch_size": 3,
    "learning_rate": 0.5,
    "warmup": 0.3,
    "optimizer": "adam",
    "weight_decay": 0.1,
    "max_gradient_norm": 2,
    "stop_on": "wer",
    "window": "padded",
    "precision": "fp32",
    "time_shift": 0.1,
    "noise": 0.1,
}
OTHER_OPTION_VALUES = {"rank": 3, "layers": 3, "part": "encoder"}
OTHER_FLOAT_VALUE = 0.123
METHOD_OPTIONS = [
    (name, option)
    for name, spec in (METHODS | MODIFIERS).items()
    for option in spec.options_schema.model_fields
    if spec.module and option not in getattr(spec, "fixed_options", {})
]


@pytest.fixture(autouse=True)
def use_initial_versions(monkeypatch):
    for component in ALGORITHM_VERSIONS:
        monkeypatch.setitem(ALGORITHM_VERSIONS, component, INITIAL_VERSION)


def make_task(method="lora", **settings):
    recipe = build_study_config(**settings).get_recipe(method)
    replay_audio = {Path("en.wav"): "r1"} if recipe.uses_replay_audio else {}
    return TrainingTask(recipe, 0, "", DATASET, Path("model"), "m1", None, None, 1, replay_audio=replay_audio)


def compute_key(method="lora", **settings):
    return make_task(method, **settings).compute_key()


@pytest.mark.parametrize(
    ("method", "expected_key"),
    [
        ("lora", "88827c8d08a6bcbfda08"),
        ("recommended+replay", "a9fcbc7499b7de0424ed"),
        ("hubert", "147f773d92fd6921da42"),
    ],
)
def test_key_of_fixed_inputs_is_stable(method, expected_key):
    """A different key makes users' stored runs due. Only a deliberately changed default justifies that."""
    assert compute_key(method) == expected_key


def test_every_training_setting_changes_the_key():
    # `extend_vocabulary` enters the key as `added_characters`.
    assert set(OTHER_TRAINING_VALUES) == set(TrainingConfig.model_fields) - {"extend_vocabulary"}
    keys = {compute_key(training={name: value}) for name, value in OTHER_TRAINING_VALUES.items()}
    assert len(keys | {compute_key()}) == len(OTHER_TRAINING_VALUES) + 1


@pytest.mark.parametrize(("method", "option"), METHOD_OPTIONS)
def test_every_method_option_changes_the_key(method, option):
    methods = {method: {option: OTHER_OPTION_VALUES.get(option, OTHER_FLOAT_VALUE)}}
    assert compute_key(method, methods=methods) != compute_key(method)


def test_every_other_input_changes_the_key():
    task, (first, second) = make_task("lora+replay"), DATASET.train
    datasets = [
        replace(DATASET, language_token="sw"),
        replace(DATASET, normalization=TextNormalizationConfig(case="keep")),
        replace(DATASET, train=[first]),
        replace(DATASET, train=[second, first]),
        replace(DATASET, train=[replace(first, text="ko"), second]),
        replace(DATASET, train=[replace(first, audio_digest="a4"), second]),
        replace(DATASET, validation=[second]),
    ]
    tasks = [
        task,
        *(replace(task, dataset=dataset) for dataset in datasets),
        *(replace(task, previous_datasets=[dataset]) for dataset in datasets),
        replace(task, seed=1),
        replace(task, added_characters="ŋ"),
        replace(task, model_digest="m2"),
        replace(task, parent_key="p1"),
        replace(task, stage_number=2),
        replace(task, replay_audio={Path("en.wav"): "r2"}),
    ]
    assert len({task.compute_key() for task in tasks}) == len(tasks)


def test_every_method_has_its_own_key():
    methods = [*METHODS, *(f"lora+{modifier}" for modifier in MODIFIERS)]
    assert make_task("lora").serialize_settings() == make_task("dora").serialize_settings()
    assert len(set(map(compute_key, methods))) == len(methods)


def test_names_and_paths_do_not_change_the_key():
    task = make_task("lora+replay")
    moved_task = replace(
        task,
        dataset=replace(DATASET, audio_directory=Path("moved")),
        pretrained_directory=Path("moved"),
        replay_audio={Path("moved.wav"): "r1"},
    )
    assert moved_task.compute_key() == task.compute_key()
    assert compute_key("mine", methods={"mine": {"base": "lora", "part": "encoder"}}) == compute_key("lora-encoder")


def test_plugin_code_and_options_change_the_key_but_its_comments_do_not():
    def compute_plugin_key(source, **options):
        Path("plugin.py").write_text(source)
        return compute_key(methods={"lora": {"plugin": "plugin.py", "plugin_options": options}})

    key = compute_plugin_key(PLUGIN)
    assert compute_plugin_key(f"# A comment.\n{PLUGIN}") == key
    other_keys = {compute_key(), compute_plugin_key(PLUGIN.replace("2.0", "3.0")), compute_plugin_key(PLUGIN, pull=1)}
    assert len(other_keys | {key}) == 4


WHISPER_METHODS = {"full", "recommended", "lora", "dora", "o-lora", "lora+replay", "full+ewc", "full+distill+average"}
CTC_METHODS = {"hubert", "hubert-scratch", "lstm"}


@pytest.mark.parametrize(
    ("component", "expected_methods"),
    [
        ("trainer", WHISPER_METHODS | CTC_METHODS),
        ("text_normalization", WHISPER_METHODS | CTC_METHODS),
        ("augmentation", WHISPER_METHODS),  # the CTC methods have neither time shift nor noise by default
        ("family.whisper", WHISPER_METHODS),
        ("family.encoder", {"hubert", "hubert-scratch"}),
        ("family.lstm", {"lstm"}),
        ("method.lora", {"lora", "dora", "o-lora", "lora+replay"}),
        ("method.dora", {"dora"}),
        ("method.average", {"full+distill+average"}),
        ("search.joint", {"recommended"}),
        ("pseudo_labels", {"lora+replay", "full+ewc"}),
        ("audio_decoding", {"lora+replay", "full+ewc"}),  # other runs' keys contain digests of the decoded samples
        ("search.ctc_beam", set()),
        ("router", set()),
        ("hidden_states", set()),
    ],
)
def test_raised_version_changes_exactly_the_keys_that_depend_on_it(monkeypatch, component, expected_methods):
    keys = {method: compute_key(method) for method in WHISPER_METHODS | CTC_METHODS}
    monkeypatch.setitem(ALGORITHM_VERSIONS, component, 2)
    assert {method for method, key in keys.items() if compute_key(method) != key} == expected_methods


def test_new_component_does_not_change_the_key(monkeypatch):
    key = compute_key()
    monkeypatch.setitem(ALGORITHM_VERSIONS, "collation", INITIAL_VERSION)
    monkeypatch.setitem(DEPENDENCIES, "trainer", (*DEPENDENCIES["trainer"], "collation"))
    assert "collation" in make_task().get_algorithm_versions()
    assert compute_key() == key
