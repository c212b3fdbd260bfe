# Snakemake always loads this profile, because it is next to the Snakefile.
rerun-incomplete: true  # an interrupted job runs again, and training resumes from its checkpoint
scheduler: greedy  # the default scheduler starts an ILP solver for every decision
nolock: true  # Storian locks each study itself. Snakemake's lock files would outlive a killed process
