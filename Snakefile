import os
import re

from snakemake.utils import min_version

from storian.utils.logging import configure_logging, exit_on_user_error
from storian.utils.package_data import BUNDLE_DIRECTORY, PACKAGE_DIRECTORY
from storian.workflow.job_specs import JobSpecBuilder
from storian.workflow.resources import ResourceEstimator
from storian.workflow.snakemake_adapter import SnakemakeAdapter
from storian.workflow.startup import load_plan, start_study

min_version("9.20")

adapter = SnakemakeAdapter(workflow)
with configure_logging(), exit_on_user_error():
    # There is no `configfile:` directive, because it would merge the demo's languages into every other study.
    plan = load_plan(adapter)
    estimator = ResourceEstimator(plan, adapter.get_local_cores)

paths = plan.paths
job_specs = JobSpecBuilder(plan)
CONDA_ENVIRONMENT = str(BUNDLE_DIRECTORY / "envs" / "jobs.yaml")
os.environ["STORIAN_SOURCE"] = str(PACKAGE_DIRECTORY.parent)


def build_name_pattern(names):
    return "|".join(map(re.escape, names)) or "(?!)"


wildcard_constraints:
    language=build_name_pattern(plan.config.corpora),
    slug=build_name_pattern(plan.models),
    run="[^/]+",
    experiment=build_name_pattern(plan.experiments),
    table=build_name_pattern(plan.tables),
    figure=build_name_pattern(plan.figures),


rule all:
    input:
        plan.get_targets(),


onstart:
    with configure_logging(), exit_on_user_error():
        start_study(plan, adapter)


include: "workflow/rules/corpus.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/score.smk"
include: "workflow/rules/drift.smk"
include: "workflow/rules/report.smk"
