rule fetch_model:
    """Download a pretrained model once, and record its revision."""
    input:
        lambda wildcards: job_specs.build_fetch_job(wildcards.slug).inputs,
    output:
        paths.get_model_info_path("{slug}"),
    params:
        job=lambda wildcards: job_specs.build_fetch_job(wildcards.slug).params_json,
    log:
        paths.get_log_path("fetch_model", "{slug}"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"


rule select_replay_audio:
    """Select the recordings of `replay_audio` that may be replayed."""
    input:
        lambda wildcards: job_specs.build_select_replay_job().inputs,
    output:
        paths.replay_selection_path,
        paths.replay_digest_path,
    params:
        job=lambda wildcards: job_specs.build_select_replay_job().params_json,
    log:
        paths.get_log_path("select_replay_audio", "replay_audio"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"


# The output is temporary, so each training job is preceded by a new check of whether it needs the labels.
rule label_replay_audio:
    """Pseudo-label the replay audio with a run's base model, unless the store has the labels or the run."""
    input:
        lambda wildcards: job_specs.build_pseudo_label_job(wildcards.run).inputs,
    output:
        temp(directory(paths.get_pseudo_label_directory("{run}"))),
    params:
        job=lambda wildcards: job_specs.build_pseudo_label_job(wildcards.run).params_json,
    log:
        paths.get_log_path("label_replay_audio", "{run}"),
    threads: estimator.get_training_threads
    resources:
        **estimator.get_rule_resources("pseudo_label"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"


rule train_run:
    """Train a run, or link it if the store has it. The weights are not an output, so Snakemake never deletes them."""
    input:
        lambda wildcards: job_specs.build_train_job(wildcards.run).inputs,
    output:
        paths.get_run_record_path("{run}"),
    params:
        job=lambda wildcards: job_specs.build_train_job(wildcards.run).params_json,
    log:
        paths.get_log_path("train_run", "{run}"),
    threads: estimator.get_training_threads
    resources:
        **estimator.get_rule_resources("train"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"
