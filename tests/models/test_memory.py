import pytest

from storian.models.memory import batch_by_memory


@pytest.mark.parametrize(
    ("sizes", "pad_to_first", "expected"),
    [
        ([], False, []),
        ([4, 6, 1, 12, 3, 3], False, [[4, 6], [1], [12], [3, 3]]),
        ([5, 1, 1, 1], False, [[5, 1, 1, 1]]),
        ([12, 5, 4, 3, 1, 1, 1], True, [[12], [5, 4], [3, 1, 1], [1]]),
    ],
)
def test_batches_are_the_longest_runs_within_the_budget(sizes, pad_to_first, expected):
    assert list(batch_by_memory(sizes, lambda size: size, 10, pad_to_first=pad_to_first)) == expected
