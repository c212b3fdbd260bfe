"""A minimal study config, for tests that plan a study and run no job."""

from storian.config.study_config import StudyConfig
from storian.config.validation import validate_config
from storian.study.plan import Plan

MINIMAL_CONFIG = {"name": "s", "languages": {"a": {"path": "."}, "b": {"path": "."}}, "experiments": {"transfer": None}}


def build_study_config(**settings):
    return validate_config(StudyConfig, MINIMAL_CONFIG | settings)


def build_plan(**settings):
    return Plan.load([], MINIMAL_CONFIG | settings)
