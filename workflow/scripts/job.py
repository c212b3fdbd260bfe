"""The script of every rule. Settings arrive as JSON, so no name or path passes through a shell."""

import os
import sys

# A conda environment has only the dependencies. It imports Storian from the same location as Snakemake did.
sys.path.append(os.environ["STORIAN_SOURCE"])

from storian.workflow.job_runner import run_job

run_job(snakemake.params.job, snakemake.log[0], dict(snakemake.resources))
