"""The `replication` experiment: the first paper's published results beside this study's."""

from storian.errors import StorianError
from storian.store.paths import StudyPaths
from storian.study.experiments.experiment import Experiment, TableSpec

PAPER_LANGUAGES = ("bislama", "nafsan", "lelepa")
PAPER_TABLES = ("transfer", "forgetting", "components", "sequence")


class ReplicationExperiment(Experiment):
    def get_table_spec(self, paths: StudyPaths) -> TableSpec:
        config = self._config
        if not set(PAPER_LANGUAGES) & set(config.languages):
            raise StorianError(
                f"{self.config_path}: the paper's results are for {', '.join(PAPER_LANGUAGES)}, and this study has "
                "no language of those names. Remove `replication`."
            )
        experiment_types = {name: settings.get("kind", name) for name, settings in config.experiments.items()}
        tables = ["corpus", *(name for name in PAPER_TABLES if experiment_types.get(name) == name)]
        codes = {name: reference.code for name, reference in config.references.items()}
        return list(map(paths.get_table_data_path, tables)), {"tables": tables, "codes": codes}
