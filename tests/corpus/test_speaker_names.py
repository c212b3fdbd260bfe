"""Matching of the names that different files give one person."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storian.corpus.speaker_names import find_matching_aliases, parse_aliases


@pytest.mark.parametrize(
    ("requested", "same_person", "other_people"),
    [
        ("AL", ["AL", "AL|Aa Ll", "Aa Ll", "Aa Ll|X7"], ["BB", "ALB"]),
        ("AL", ["a.l.", "Ann Lee", "Lee, Ann", "Ann"], ["Bob Lee", "LA"]),
        ("Ann Lee", ["ANN_LEE", "Ánn Lee", "A. Lee", "Ann Marie Lee", "AnnLee", "AL"], ["Ann Smith", "Anna Lee"]),
        ("Ann Lee", ["Ann Lee|AL", "AL", "AL|Leitau", "Leitau", "AL|Anne Lee"], ["AL|Alan Long", "Alan Long"]),
        ("Ann Lee", ["Ann Lee|spk1", "spk1"], ["spk1|Bob Day", "spk2"]),
        ("Ann Lee", ["Ann Lee|A", "Ann Lee|en"], ["A|Bob Day", "en|Cy Dee"]),
        ("Speaker 1", ["speaker_1"], ["Speaker 2", "Speaker 11"]),
        ("voice-m1", ["Voice M1"], ["voice-m2", "VM"]),
        ("राम", ["राम"], ["रमा", "रीमा"]),
    ],
)
def test_aliases_of_one_person_match_and_other_names_do_not(requested, same_person, other_people):
    expected = {parse_aliases(names.split("|")) for names in same_person}
    unrelated = {parse_aliases(names.split("|")) for names in other_people}
    assert find_matching_aliases(parse_aliases([requested]), expected | unrelated, set()) == expected


@given(st.integers(1, 8), st.data())
def test_stated_aliases_match_transitively(link_count, data):
    chains = [
        {parse_aliases([f"{prefix}{index:03d}", f"{prefix}{index + 1:03d}"]) for index in range(link_count)}
        for prefix in ("AB", "CD")
    ]
    requested = parse_aliases([f"AB{data.draw(st.integers(0, link_count)):03d}"])
    assert find_matching_aliases(requested, chains[0] | chains[1], set()) == chains[0]
