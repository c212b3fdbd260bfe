"""Support for the records and keys that earlier releases stored. Nothing on disk is rewritten."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from storian.config.algorithm_versions import select_raised_versions
from storian.utils.atomic_files import read_json

# Release 0.3.0 put a digest of its source in each key. This file lists those digests by computation. Its results equal
# those of the initial algorithm versions.
CODE_DIGESTS_PATH = Path(__file__).with_name("release_code_digests.json")

# Releases 0.2.0 and 0.3.0 recorded the method as a module path.
METHOD_IDS_BY_MODULE = {
    "storian.methods.full": "full",
    "storian.methods.recommended": "recommended",
    "storian.methods.lora": "lora",
    "storian.methods.dora": "dora",
    "storian.methods.o_lora": "o-lora",
    "storian.methods.top_layers": "top-layers",
}
UNRECORDED_LANGUAGE = "one language"


def migrate_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of a run.json with the fields that release 0.1.0 did not write."""
    data = record["data"]
    mean_seconds = data["hours"] * 3600 / data["utterances"]
    stage = {"language": record.get("language", UNRECORDED_LANGUAGE), "hours": data["hours"]}
    data = {"median_seconds": mean_seconds, "long_seconds": 2 * mean_seconds} | data
    return {"family": "whisper", "stages": [stage]} | record | {"data": data}


def list_release_code_digests(
    stage: str, family: str, versions: dict[str, int], methods: Iterable[str] = ()
) -> list[str]:
    """Return the source digests from which earlier releases made the key of this computation.

    A caller recomputes each release's exact key from them. So it finds an entry only if the settings, data, model,
    parent and method are the same, and only if unmodified code of that release made it or the user kept it there.

    `versions` are those that the computation depends on. If any has been raised, earlier results are out of date and
    the list is empty. `methods` is a base method's id, followed by its modifiers in alphabetical order.
    """
    if select_raised_versions(versions):
        return []
    computation = f"{stage} {family} {'+'.join(methods)}".strip()
    digest = _load_code_digests().get(computation)
    return [digest] if digest else []


@cache
def _load_code_digests() -> dict[str, str]:
    return dict(read_json(CODE_DIGESTS_PATH))
