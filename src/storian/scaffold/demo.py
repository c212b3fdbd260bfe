"""`storian init --demo`: copy the bundled demo config and archive to the working directory."""

import shutil
from pathlib import Path

from storian.errors import StorianError
from storian.scaffold.config_writer import require_new_path
from storian.utils.package_data import BUNDLE_DIRECTORY

DEMO_DIRECTORY = Path("demo")


def write_demo(output_path: Path) -> str:
    require_new_path(output_path)
    if DEMO_DIRECTORY.resolve() != (BUNDLE_DIRECTORY / DEMO_DIRECTORY).resolve():
        if DEMO_DIRECTORY.exists():
            raise StorianError(f"'{DEMO_DIRECTORY}' already exists. Run `storian init --demo` in an empty directory.")
        shutil.copytree(BUNDLE_DIRECTORY / DEMO_DIRECTORY / "archive", DEMO_DIRECTORY / "archive")
    output_path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(BUNDLE_DIRECTORY / "config.yaml", output_path)
    archive_directory = DEMO_DIRECTORY / "archive"
    return f"Wrote {output_path}, and its synthetic speech in {archive_directory}.\nNext: storian run {output_path}"
