"""Results may change only together with a version in `ALGORITHM_VERSIONS`, because run and cache keys rely on that.

`expected/` stores each case's results and the versions that produced them. After raising a version, regenerate it:

    STORIAN_UPDATE_GOLDEN=1 pytest tests/golden/test_algorithm_versions.py
"""

import json
import os
from pathlib import Path

import pytest

from storian.config.algorithm_versions import ALGORITHM_VERSIONS, get_versions
from tests.golden.cases import CASES, GoldenCase
from tests.golden.comparison import format_differences, skip_if_dropout_differs

EXPECTED_DIRECTORY = Path(__file__).parent / "expected"
UPDATE_VARIABLE = "STORIAN_UPDATE_GOLDEN"
UPDATE_COMMAND = f"{UPDATE_VARIABLE}=1 pytest tests/golden/test_algorithm_versions.py"


def check_results(case, results, expected_path, allow_update):
    """Return an error message, or None. Results stored under the current versions are never overwritten."""
    versions = get_versions(case.component, *case.other_components)
    stored = json.loads(expected_path.read_bytes()) if expected_path.is_file() else {"versions": {}}
    if not stored["versions"] or any(
        version > stored["versions"].get(name, version) for name, version in versions.items()
    ):
        if not allow_update:
            return f"{expected_path.name} has no results for the current versions. Run: {UPDATE_COMMAND}"
        content = json.dumps({"versions": versions, "results": results}, indent=1, ensure_ascii=False)
        expected_path.write_text(content + "\n", encoding="utf-8")
        return None
    if not (differences := format_differences(results, stored["results"])):
        return None
    other_components = ", ".join(name for name in versions if name != case.component)
    return (
        f"Results changed, but no algorithm version did:\n{differences}\n"
        f"If the change is intended, raise the version of '{case.component}' in storian/config/algorithm_versions.py"
        + (f", or of whichever of its dependencies you changed ({other_components})" if other_components else "")
        + f". Then run: {UPDATE_COMMAND}"
    )


@pytest.mark.parametrize(
    "case_name", [pytest.param(name, marks=[pytest.mark.slow] if case.trains else []) for name, case in CASES.items()]
)
def test_results_match_those_stored_for_versions(retrained_study, case_name):
    case = CASES[case_name]
    if case.trains:
        skip_if_dropout_differs((case.component, *case.other_components))
    results = json.loads(json.dumps(case.compute(retrained_study)))
    expected_path = EXPECTED_DIRECTORY / f"{case_name}.json"
    if message := check_results(case, results, expected_path, allow_update=bool(os.environ.get(UPDATE_VARIABLE))):
        pytest.fail(message, pytrace=False)


def test_every_component_has_a_case_and_every_stored_file_is_used():
    assert {case.component for case in CASES.values()} == set(ALGORITHM_VERSIONS)
    assert {path.stem for path in EXPECTED_DIRECTORY.iterdir()} == set(CASES)


def test_changed_results_are_accepted_only_with_a_raised_version(tmp_path, monkeypatch):
    case, path = GoldenCase("method.dora", compute=dict), tmp_path / "case.json"
    assert check_results(case, {"loss": [2.0]}, path, allow_update=True) is None
    assert check_results(case, {"loss": [2.00001]}, path, allow_update=False) is None
    message = check_results(case, {"loss": [2.01]}, path, allow_update=True)
    assert "raise the version of 'method.dora'" in message and "(method.lora)" in message

    monkeypatch.setitem(ALGORITHM_VERSIONS, "method.lora", ALGORITHM_VERSIONS["method.lora"] + 1)
    assert UPDATE_COMMAND in check_results(case, {"loss": [2.01]}, path, allow_update=False)
    assert check_results(case, {"loss": [2.01]}, path, allow_update=True) is None
    assert check_results(case, {"loss": [2.01]}, path, allow_update=False) is None
    assert check_results(case, {"loss": [2.0]}, path, allow_update=False)
