import pytest

from storian.config.yaml_loader import read_config_file
from storian.errors import StorianError
from storian.study.plan import Plan


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_keeps_scalars_as_strings_and_accepts_no_break_spaces(tmp_path, encoding):
    text = (
        "name:\u00a02024\r\nlanguages:\r\n\u00a0 né: {path: ., code: no, tier: 001}\r\nexperiments:\r\n  transfer:\r\n"
    )
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    config = Plan.load([tmp_path / "c.yaml"]).config
    assert (config.name, config.languages["né"].code, config.languages["né"].tier) == ("2024", "no", ["001"])


@pytest.mark.parametrize(
    ("text", "message"),
    [("a: 1\nb: 2\na: 3", "line 3: duplicate key 'a'"), ("a:\n\tb: 1", "line 2.*spaces"), ("", "contains no settings")],
)
def test_invalid_yaml_error_names_the_cause(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(StorianError, match=message):
        read_config_file(tmp_path / "c.yaml")
