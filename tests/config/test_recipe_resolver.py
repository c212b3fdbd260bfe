"""The resolution of method names to recipes."""

from importlib.util import find_spec

import pytest

from storian.config.method_registry import METHODS, MODIFIERS
from storian.config.model_families import MODEL_FAMILIES
from tests.support.configs import build_study_config


def test_custom_method_overrides_top_level_settings_which_override_defaults():
    config = build_study_config(
        model="top-level-model",
        training={"epochs": 3, "learning_rate": "1e-5"},
        methods={"custom": {"base": "lora", "rank": 8, "model": "custom-model", "training": {"learning_rate": 3e-4}}},
    )
    custom, lora = config.get_recipe("custom"), config.get_recipe("lora")
    assert (custom.model, custom.training.epochs, custom.training.learning_rate) == ("custom-model", 3, 3e-4)
    assert (lora.model, lora.training.patience, lora.training.learning_rate) == ("top-level-model", 4, 1e-5)
    assert (custom.options["alpha"], lora.options["alpha"]) == (8, 64)


@pytest.mark.parametrize(
    ("method_name", "expected"),
    [
        ("full", "full"),
        ("recommended", "recommended"),
        ("lora", "lora"),
        ("lora-encoder", "lora"),
        ("lora-decoder", "lora"),
        ("dora", "dora"),
        ("o-lora", "o-lora"),
        ("hubert+lm", "top-layers"),
        ("hubert-scratch", "full"),
        ("lstm", "full"),
        ("replay", "full"),
        ("custom+average", "dora"),
    ],
)
def test_method_ids_in_stored_run_keys_are_stable(method_name, expected):
    assert build_study_config(methods={"custom": {"base": "dora"}}).get_recipe(method_name).method_id == expected


def test_methods_share_an_id_only_if_they_share_a_module():
    pairs = {(spec.method_id, spec.module) for spec in METHODS.values()}
    assert len(pairs) == len({method_id for method_id, _ in pairs}) == len({module for _, module in pairs})


def test_every_registered_module_exists():
    specs = [*METHODS.values(), *MODIFIERS.values(), *MODEL_FAMILIES.values()]
    assert [spec.module for spec in specs if spec.module and not find_spec(spec.module)] == []


def test_modifiers_are_ordered_as_in_the_registry():
    recipe = build_study_config().get_recipe("lora + average + replay")
    assert (recipe.name, list(recipe.additions)) == ("lora+average+replay", ["replay", "average"])
