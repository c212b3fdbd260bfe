"""Validation of a whole study config."""

import pytest

from storian.config.study_config import RESERVED_STUDY_NAMES
from storian.errors import StorianError
from storian.store.paths import STORE_DIRECTORY
from tests.support.configs import build_plan


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trainig": {}}, r"trainig: unknown key\. Did you mean 'training'\?"),
        ({"training": {"epoch": 2}}, r"training\.epoch: unknown key\. Did you mean 'epochs'"),
        ({"learning_rate": 1}, "belongs under `training:`"),
        ({"languages": {"a": {"pth": "."}}}, r"languages\.a\.pth: unknown key\. Did you mean 'path'"),
        ({"languages": {"a": {"path": "absent"}}}, r"languages\.a\.path: 'absent' does not exist"),
        ({"languages": {"a": {"path": ".", "split": {"holdout": 1}}}}, r"a\.split\.holdout.*'hold_out'"),
        ({"languages": {"../a": {"path": "."}}}, "becomes a file name"),
        ({"languages": {}}, "languages: it is empty"),
        ({"name": "store"}, "results/store is reserved"),
        ({"split": {"train": 0.9}}, "add up to 1.1"),
        ({"training": {"window": "long"}}, "'short' or 'padded', not 'long'"),
        ({"training": {"learning_rate": "0,001"}}, "decimal point"),
        ({"training": {"extend_vocabulary": ["c"]}}, "no language 'c'"),
        ({"references": {"english": {"path": "."}}}, r"references\.english\.code: this key is required"),
        ({"methods": {"custom": {"base": "lora", "rnak": 8}}}, r"methods\.custom\.rnak.*'rank'"),
        ({"methods": {"custom": {"base": "full", "rank": 8}}}, r"methods\.custom\.rank: unknown key"),
        ({"methods": {"custom": {"base": "lora", "training": {"epochs": 0}}}}, r"custom\.training\.epochs"),
        (
            {"methods": {"lora": {"training": {"extend_vocabulary": "c"}}}},
            r"lora\.training\.extend_vocabulary: .*no language 'c'",
        ),
        ({"methods": {"custom": {"rank": 8}}}, r"methods\.custom\.base"),
        ({"experiments": {"tranfser": {}}}, "Did you mean 'transfer'"),
        ({"experiments": {"transfer": {"methods": ["lor"]}}}, r"transfer\.methods.*Did you mean 'lora'"),
        ({"experiments": {"transfer": {"hours": {"c": 1}}}}, "no language 'c'"),
        ({"experiments": {"transfer": {"hours": [0]}}}, r"transfer\.hours: 0 is not a training budget"),
        ({"experiments": {"transfer": {"hours": "0,5"}}}, "not a training budget"),
        ({"experiments": {"transfer": {"methods": "o-lora"}}}, "'o-lora' is for earlier languages"),
        ({"experiments": {"forgetting": {"language": "a"}}}, "nothing to measure forgetting on"),
        ({"experiments": {"forgetting": {"language": "c"}}}, r"experiments\.forgetting: there is no language 'c'"),
        ({"experiments": {"components": {}}}, r"components\.language: this key is required"),
        ({"experiments": {"drift": {"languages": ["a", "c"]}}}, "no language 'c'"),
        ({"experiments": {"sequence": {"order": ["a", "c"]}}}, "no language 'c'"),
        ({"experiments": {"sequence": {"order": ["a", "b"], "hours": [1, 2]}}}, "one budget for each language"),
        ({"experiments": {"sequence": {"order": ["a", "b"], "references": "r"}}}, "no reference 'r'"),
        ({"experiments": {"replication": {}}}, "no language of those names"),
        ({"experiments": {"corpus": {"kind": "transfer"}}}, "already has a table"),
    ],
)
def test_invalid_config_error_names_the_key_and_the_fix(settings, message):
    with pytest.raises(StorianError, match=message):
        build_plan(**settings)


def test_name_of_the_store_directory_is_reserved():
    assert STORE_DIRECTORY.name in RESERVED_STUDY_NAMES
