"""Parse YAML config files into plain data, and merge them."""

import re
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any, ClassVar

import yaml

from storian.errors import StorianError, UnreadableFileError
from storian.utils.text_files import read_text

# Text copied from a web page is indented with no-break spaces, which YAML does not treat as whitespace.
STRUCTURAL_SPACES = re.compile(r"(?m)(?:^|(?<=[:,-]))[ \u00a0]+")


class _StringScalarLoader(yaml.SafeLoader):
    """Rejects duplicate keys, and loads scalars as strings for the schema to convert.

    YAML's implicit types would load Norwegian's code `no` as False, and the tier name `001` as 1.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first_character: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                raise yaml.MarkedYAMLError(problem=f"duplicate key '{key.value}'", problem_mark=key.start_mark)
            seen_keys.add(str(key.value))
        return node


def read_config_file(path: Path) -> dict[str, Any]:
    try:
        text = STRUCTURAL_SPACES.sub(lambda match: " " * len(match[0]), read_text(path))
        config = yaml.load(text, _StringScalarLoader)
    except OSError as error:
        raise StorianError(f"The config '{path}' cannot be opened: {error.strerror}.") from None
    except UnreadableFileError as error:
        raise StorianError(f"The config '{path}' cannot be read: {error}.") from None
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "Indent with spaces, use each key once, and put text that has \\ : * or # in 'single quotes'."
        raise StorianError(f"{path} line {line_number}: {error.problem}. {hint}") from None
    except yaml.YAMLError:
        raise StorianError(f"{path} is not a text file. Save it as plain text in UTF-8.") from None
    if not isinstance(config, dict):
        raise StorianError(f"{path} contains no settings. Add the keys `name`, `languages` and `experiments`.")
    return config


def load_config_files(paths: Iterable[str | Path], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge the files at `paths` in order, then `overrides`, as Snakemake does for `--configfile` and `--config`."""
    return reduce(merge_configs, [*(read_config_file(Path(path)) for path in paths), overrides])


def merge_configs(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `overrides`. Nested mappings are merged recursively; any other value is replaced."""
    return base | {
        key: merge_configs(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in overrides.items()
    }
