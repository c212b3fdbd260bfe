# Set the account and the partitions in the study's config, under `cluster:`.
executor: slurm
jobs: 50
local-cores: 2
retries: 3  # each attempt requests more memory and time, and resumes from the checkpoint
keep-going: true
latency-wait: 60
slurm-status-command: squeue  # on a cluster without accounting, sacct never reports a cancelled job
slurm-init-seconds-before-status-checks: 10
slurm-no-account: true  # otherwise the executor guesses an account from previous jobs
