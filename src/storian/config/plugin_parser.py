"""Check a plugin file, which defines a user's Method subclass, without executing it."""

import ast
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from storian.config.run_spec import PluginSpec
from storian.errors import StorianError, suggest_match

HOOK_NAMES = ("prepare", "rate_of", "mix", "penalty", "finish", "save")
CLASS_HINT = "Define exactly one class that begins `class MyMethod(Method):`, after `from storian import Method`."


def parse_plugin(path: str, options: dict[str, Any]) -> PluginSpec:
    """Read and check the plugin at `path`.

    The source is read once and passed to the training job, so the run key always identifies the code that ran.
    """
    try:
        source = decode_source(Path(path).expanduser().read_bytes())
        tree = ast.parse(source, path)
    except OSError as error:
        raise StorianError(f"'{path}' cannot be read ({error.strerror}). Paths are relative to {Path.cwd()}.") from None
    except (SyntaxError, ValueError) as error:
        raise StorianError(f"'{path}' is not Python saved as UTF-8: {error}.") from None
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef) and any(map(_is_method_base, node.bases))]
    if len(classes) != 1:
        raise StorianError(f"'{path}' has {len(classes)} methods. {CLASS_HINT}")
    referenced_names = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for function_name in (node.name for node in classes[0].body if isinstance(node, ast.FunctionDef)):
        # A misspelt hook would never be called, and the plugin would silently score the same as its base method.
        if function_name not in (*HOOK_NAMES, *referenced_names) and not function_name.startswith("_"):
            raise StorianError(
                f"'{path}' defines `{function_name}`, which is not a hook. {suggest_match(function_name, HOOK_NAMES)}"
            )
    return PluginSpec(path=path, source=source, name=classes[0].name, options=_convert_scalars(options))


def _is_method_base(base_class: ast.expr) -> bool:
    return ast.unparse(base_class).rpartition(".")[2] == "Method"


def _convert_scalars(value: Any) -> Any:
    """Convert the strings in `value` that spell a number or a boolean. Plugin options have no schema to do this."""
    if isinstance(value, dict):
        return {key: _convert_scalars(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_convert_scalars, value))
    for number_type in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return number_type(value)
    return {"true": True, "false": False}.get(str(value).lower(), value)
