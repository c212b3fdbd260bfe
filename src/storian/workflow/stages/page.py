"""Write report.html."""

from typing import Any

from storian.report.page import render_page
from storian.store.paths import StudyPaths


def main(paths: StudyPaths, **contents: Any) -> None:
    paths.report_path.write_text(render_page(paths, **contents), encoding="utf-8")
