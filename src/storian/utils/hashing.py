"""Digests of values, files and Python source. They are part of stored keys and of seeds, so they must not change."""

import ast
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

DIGEST_LENGTH = 20  # hexadecimal digits


def to_canonical_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def compute_digest(*values: Any) -> str:
    """Return a digest of JSON-serializable `values` that does not depend on the order of dictionary keys."""
    return hashlib.sha256(to_canonical_json(values).encode()).hexdigest()[:DIGEST_LENGTH]


def hash_sort_key(salt: str, name: str) -> bytes:
    """Return a sort key for a shuffle that is the same on any machine and keeps its order when names are added."""
    return hashlib.sha256(f"{salt}:{name}".encode()).digest()


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_listing_digest(paths: Iterable[Path]) -> str:
    """Return a digest of the paths, sizes and modification times of `paths`. No file is read."""
    stats = ((path, path.stat()) for path in paths)
    return compute_digest(sorted((path.as_posix(), stat.st_size, stat.st_mtime_ns) for path, stat in stats))


def compute_source_digest(source: str) -> str:
    """Return a digest of Python `source` that ignores comments, docstrings and formatting."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return compute_digest(_serialize_ast(tree))


def _serialize_ast(node: Any) -> Any:
    """Convert a syntax tree to plain data. The output of `ast.dump` and `ast.unparse` varies with Python's version."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        return [type(node).__name__, {key: _serialize_ast(value) for key, value in ast.iter_fields(node) if value}]
    return [_serialize_ast(child) for child in node] if isinstance(node, list) else node
