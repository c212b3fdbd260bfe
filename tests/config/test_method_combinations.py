"""Method names that combine a base method with modifiers or a plugin."""

from pathlib import Path

import pytest

from storian.errors import StorianError
from storian.study.experiments import parse_experiment
from tests.support.configs import build_study_config


def test_equivalent_names_resolve_to_the_same_recipe():
    config = build_study_config(methods={"custom": {"base": "average+replay"}, "replay": {"share": 0.25}})
    expected = config.get_recipe("replay+average").model_dump(exclude={"name"})
    for name in ("average + replay", "full+replay+average", "custom"):
        assert config.get_recipe(name).model_dump(exclude={"name"}) == expected


def test_each_component_of_a_combination_keeps_its_own_options():
    config = build_study_config(methods={"lora": {"rank": 2}, "stiff": {"base": "ewc", "stiffness": 7}})
    recipe = config.get_recipe("lora+stiff+average")
    assert recipe.options["rank"] == 2
    assert list(recipe.additions) == ["ewc", "average"]
    assert recipe.additions["ewc"] == {"stiffness": 7}


@pytest.mark.parametrize(("method_name", "expected"), [("routed", "routed+alone"), ("lora+routed", "lora")])
def test_routed_recipe_names_the_recipe_that_trains_its_adapters(method_name, expected):
    config = build_study_config(methods={"lora": {"rank": 2}})  # `routed` alone does not take these options
    assert config.get_recipe(method_name).adapter.name == expected


@pytest.mark.parametrize(
    ("method_name", "replay_audio", "expected_name"),
    [
        ("replay", None, "full"),
        ("replay", "x", "replay"),
        ("lora+ewc+average", None, "lora+average"),
        ("replay+average", None, "average"),
        ("o-lora+distill", None, "o-lora+distill"),
        ("recommended+joint", "x", "recommended"),
        ("alone", None, "full"),
    ],
)
def test_first_stage_omits_modifiers_that_would_have_no_effect(method_name, replay_audio, expected_name):
    config = build_study_config(replay_audio=replay_audio)
    recipe = config.get_first_stage_recipe(config.get_recipe(method_name))
    assert recipe.name == expected_name and recipe.base != "o-lora"


@pytest.mark.parametrize(
    ("methods", "method_name", "message"),
    [
        ({}, "replay+lora", "put 'lora' first"),
        ({}, "full+repaly", "Did you mean 'replay'"),
        ({}, "replay+replay", "replay twice"),
        ({}, "hubert+average", "could forget"),
        ({}, "routed+replay", "nothing to protect"),
        ({}, "replay", "under `replay_audio`"),
        ({}, "joint", "here there are none"),
        ({"custom": {"base": "lora+replay", "shaer": 1}}, "custom", "Did you mean 'share'"),
        ({"custom": {"base": "lora+dora"}}, "custom", "cannot follow a"),
        ({"average": {"training": {"epochs": 2}}}, "lora+average", "would go unused"),
        ({"custom": {"base": "lora", "plugin": "x.py"}}, "custom", "methods.custom.plugin: 'x.py' cannot be read"),
        ({"custom": {"base": "lora", "plugin_options": {"a": 1}}}, "custom", "no `plugin`"),
    ],
)
def test_invalid_combination_is_rejected_with_its_fix(methods, method_name, message):
    with pytest.raises(StorianError, match=message):
        config = build_study_config(methods=methods, experiments={"transfer": {"methods": method_name}})
        parse_experiment(config, "transfer").get_evaluations()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class Custom(Method:", "is not Python.*line 1"),
        ("def penalty(): ...", "has 0 methods"),
        ("class Custom(Method):\n    def penality(self, recognizer): ...", "Did you mean 'penalty'"),
    ],
)
def test_invalid_plugin_is_rejected_when_the_config_is_loaded(source, message):
    Path("plugin.py").write_text(source)
    with pytest.raises(StorianError, match=message):
        build_study_config(methods={"custom": {"base": "lora", "plugin": "plugin.py"}})


def test_plugin_options_are_converted_to_numbers_and_booleans():
    Path("plugin.py").write_text("class Custom(Method): ...")
    options = {"rate": "1e-3", "layers": ["2", "3"], "on": "False", "code": "no"}
    config = build_study_config(methods={"custom": {"base": "lora", "plugin": "plugin.py", "plugin_options": options}})
    assert config.get_recipe("custom").plugin.options == {"rate": 0.001, "layers": [2, 3], "on": False, "code": "no"}
