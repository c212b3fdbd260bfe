import csv
import io

import jiwer
import pytest

from storian.utils.csv_writer import write_rows


@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@a"])
def test_formula_prefix_is_escaped_without_changing_the_error_rate(text):
    write_rows(stream := io.StringIO(), ["text", "number"], [{"text": text, "number": -1.5}])
    (row,) = csv.DictReader(io.StringIO(stream.getvalue()))
    assert row == {"text": f" {text}", "number": "-1.5"}
    assert jiwer.cer(text, row["text"]) == 0
