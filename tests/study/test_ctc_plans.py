import pytest

from storian.config.yaml_loader import read_config_file
from storian.errors import StorianError
from storian.study.plan import Plan
from tests.support.studies import REPOSITORY_ROOT


def create_plan(experiments, **settings):
    return Plan.load([], {"name": "s", "languages": {"a": "."}, "experiments": experiments} | settings)


@pytest.mark.parametrize(
    ("experiments", "message"),
    [
        ({"forgetting": {"language": "a", "methods": "hubert"}}, "nothing to forget"),
        ({"sequence": {"order": "a", "methods": "lstm"}}, "cannot be trained on another"),
        ({"drift": {"methods": "hubert-scratch"}}, "no pretrained model to drift from"),
        ({"transfer": {"methods": "full+lm"}}, "Only a CTC method"),
    ],
)
def test_incompatible_method_is_rejected(experiments, message):
    with pytest.raises(StorianError, match=message):
        create_plan(experiments)


def test_encoder_under_the_top_level_model_key_is_not_silently_replaced_by_hubert():
    with pytest.raises(StorianError, match="facebook/hubert-base-ls960"):
        create_plan({"transfer": {"methods": "hubert"}}, model="facebook/wav2vec2-xls-r-300m")


def test_japanese_study_has_the_papers_settings():
    settings = read_config_file(REPOSITORY_ROOT / "workflow" / "studies" / "japanese.yaml")
    settings["languages"]["japanese"]["path"] = "."
    recipes = [run.recipe for run in Plan.load([], settings).training_runs.values()]
    assert {
        recipe.name: (recipe.model, recipe.training.batch_size, recipe.training.patience) for recipe in recipes
    } == {
        "hubert": ("facebook/hubert-base-ls960", 8, 5),
        "lstm": ("none", 32, 10),
        "hubert-scratch": ("none", 8, 5),
    }
