rule cache_states:
    """Cache the hidden states of every layer of one model on the drift subset."""
    input:
        lambda wildcards: job_specs.build_states_job(wildcards.experiment, wildcards.run).inputs,
    output:
        paths.get_states_index_path("{experiment}", "{run}"),
    params:
        job=lambda wildcards: job_specs.build_states_job(wildcards.experiment, wildcards.run).params_json,
    log:
        paths.get_log_path("cache_states", "{experiment}/{run}"),
    threads: estimator.get_decoding_threads
    resources:
        **estimator.get_rule_resources("states"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"


rule measure_drift:
    """Compare a run's cached hidden states with the base model's. Loads no model."""
    input:
        lambda wildcards: job_specs.build_drift_job(wildcards.experiment, wildcards.run).inputs,
    output:
        paths.get_drift_path("{experiment}", "{run}"),
    params:
        job=lambda wildcards: job_specs.build_drift_job(wildcards.experiment, wildcards.run).params_json,
    log:
        paths.get_log_path("measure_drift", "{experiment}/{run}"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"
