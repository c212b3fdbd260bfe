"""Validate config values, and convert pydantic's errors to one message that names the key and the fix."""

import difflib
import typing
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from storian.config.sections import SplitConfig, TrainingConfig
from storian.errors import StorianError, suggest_match

SchemaT = TypeVar("SchemaT", bound=BaseModel)
# The sections that an error message suggests for a misplaced key.
SECTION_SCHEMAS: dict[str, type[BaseModel]] = {"training": TrainingConfig, "split": SplitConfig}


def validate_config(
    schema: type[SchemaT], value: Any, config_path: str = "", sibling_schema: type[BaseModel] | None = None
) -> SchemaT:
    """Return `value` as an instance of `schema`, or raise StorianError for its first invalid key.

    `config_path` is the dotted path of `value` in the config. `sibling_schema` defines other keys that are valid at
    that path, which are also suggested for a misspelt key.
    """
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        # A misspelt required key causes both an unknown-key and a missing-key error. Report the unknown key.
        details = min(error.errors(), key=lambda candidate: candidate["type"] != "extra_forbidden")
        keys = [key for key in details["loc"] if isinstance(key, str) and "[" not in key]
        error_path = ".".join([config_path, *keys] if config_path else keys) or "the config"
        raise StorianError(f"{error_path}: {_format_error(details, schema, sibling_schema)}") from None


def _format_error(details: ErrorDetails, schema: type[BaseModel], sibling_schema: type[BaseModel] | None) -> str:
    match details["type"]:
        case "extra_forbidden":
            return _format_unknown_key(list(map(str, details["loc"])), schema, sibling_schema)
        case "missing":
            return "this key is required. Add it."
        case "value_error":
            return f"{details['ctx']['error']}."
        case "model_type" | "dict_type":
            return f"expected `key: value` lines, not {details['input']!r}. Check the indentation and the colons."
        case "too_short":
            return "it is empty. Add at least one value."
    return f"{details['msg'].replace('Input', 'it')}, not {details['input']!r}."


def _format_unknown_key(keys: list[str], schema: type[BaseModel], sibling_schema: type[BaseModel] | None) -> str:
    *parent_keys, unknown_key = keys
    for parent_key in parent_keys:
        if field := schema.model_fields.get(parent_key):
            schema = next(_iter_nested_schemas(field.annotation), schema)
    valid_keys = [*schema.model_fields, *(sibling_schema.model_fields if sibling_schema else [])]
    if not difflib.get_close_matches(unknown_key, valid_keys, cutoff=0.8):
        for section_name, section_schema in SECTION_SCHEMAS.items():
            if unknown_key in section_schema.model_fields:
                return f"unknown key here. It belongs under `{section_name}:`."
    return f"unknown key. {suggest_match(unknown_key, valid_keys)}"


def _iter_nested_schemas(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _iter_nested_schemas(argument)
