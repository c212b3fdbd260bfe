"""Only recognized access conditions are open."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storian.corpus.archive.conditions import is_open_condition
from tests.support.samples import OPEN_CONDITION

OPEN_CONDITIONS = [
    OPEN_CONDITION,
    " open ",
    "CC BY 4.0",
    "CC-BY-NC-SA-4.0",
    "CC0 1.0 Universal",
    "Creative Commons Attribution-NonCommercial-NoDerivatives 4.0 International License",
    "https://creativecommons.org/licenses/by-sa/4.0/deed.en",
    "http://creativecommons.org/publicdomain/zero/1.0/",
    "Public Domain",
]
CLOSED_CONDITIONS = [
    "Open (subject to the access condition details)",
    "Open to community members",
    "Open after 2040",
    "Mixed (check individual items)",
    "CC BY-NC 4.0, with the depositor's permission",
    "Not in the public domain",
    "https://example.org/creativecommons.org/licenses/by/4.0",
    "Attribution",
]


@pytest.mark.parametrize("condition", OPEN_CONDITIONS + CLOSED_CONDITIONS)
def test_condition_is_open_only_if_recognized(condition):
    assert is_open_condition(condition) == (condition in OPEN_CONDITIONS)


@given(st.sampled_from(OPEN_CONDITIONS), st.sampled_from(["only", "except side B", "for research", "仅限社区"]))
def test_additional_terms_close_any_open_condition(condition, terms):
    assert not is_open_condition(f"{condition} {terms}") and not is_open_condition(f"{terms}: {condition}")


def test_license_url_identifies_a_name_without_issuer():
    url = "https://creativecommons.org/licenses/by/4.0/"
    assert is_open_condition("Attribution 4.0 International", url) and not is_open_condition("Closed", url)
