"""Timestamp notations."""

import pytest

from storian.formats.timestamps import MILLISECOND, build_timed_annotation, infer_decimal_mark, parse_timestamp
from storian.formats.transcript import NOT_ALIGNED_MESSAGE


@pytest.mark.parametrize(
    "timestamps",
    [
        ("1,200", "1,201.5"),
        ("1.200", "1.201,5"),
        ("1 200", "1 201,5"),
        ("20:00", "00:20:01,500"),
        ("１２００", "1201.5 s"),
    ],
)
def test_timestamps_above_1000_seconds(timestamps):
    decimal_mark = infer_decimal_mark(timestamps)
    assert [parse_timestamp(timestamp, 1, decimal_mark) for timestamp in timestamps] == [1200, 1201.5]


def test_ambiguous_milliseconds_require_a_decimal_mark():
    with pytest.raises(ValueError, match="'1,200'"):
        parse_timestamp("1,200", MILLISECOND, "")
    assert parse_timestamp("1,200", MILLISECOND, ".") == pytest.approx(1.2)


@pytest.mark.parametrize(("end", "expected_message"), [(None, NOT_ALIGNED_MESSAGE), ("soon", "'soon'")])
def test_annotation_with_invalid_time_keeps_its_source_location(end, expected_message):
    annotation = build_timed_annotation("1.5", end, speaker="AA", media_path="a.wav", row_number=4)
    assert expected_message in annotation.error_message
    assert (annotation.speaker, annotation.media_path, annotation.row_number) == ("AA", "a.wav", 4)
