"""The `forgetting` table, for methods that fine-tune the encoder, the decoder or both."""

from storian.report.table import Table
from storian.report.tables import forgetting
from storian.store.paths import StudyPaths

CAPTION = f"What adapting the encoder, the decoder or both gains and costs. {forgetting.CAPTION}"


def build_table(paths: StudyPaths, evaluations: list[tuple[str, str]]) -> Table:
    return forgetting.build_table(paths, evaluations, CAPTION)
