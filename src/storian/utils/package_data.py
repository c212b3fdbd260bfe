"""The location of the bundled files: the workflow, its conda environment and the demo."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has them in `bundled`, inside the package. An editable install uses the repository root.
_WHEEL_DIRECTORY = PACKAGE_DIRECTORY / "bundled"
BUNDLE_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else PACKAGE_DIRECTORY.parents[1]
