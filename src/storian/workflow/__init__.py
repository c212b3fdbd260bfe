"""Everything that exists because of Snakemake: job specs, stages, locks and resources."""
