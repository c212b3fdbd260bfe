rule ingest_corpus:
    """Read a language's transcripts and decode its recordings."""
    input:
        lambda wildcards: job_specs.build_ingest_job(wildcards.language).inputs,
    output:
        paths.get_corpus_path("{language}"),
    params:
        job=lambda wildcards: job_specs.build_ingest_job(wildcards.language).params_json,
    log:
        paths.get_log_path("ingest_corpus", "{language}"),
    threads: estimator.get_ingest_threads
    resources:
        **estimator.get_rule_resources("ingest"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"


rule split_corpus:
    """Split a corpus into training, validation and test sets."""
    input:
        lambda wildcards: job_specs.build_split_job(wildcards.language).inputs,
    output:
        paths.get_split_path("{language}"),
        paths.get_hold_out_path("{language}"),
        paths.get_split_csv_path("{language}"),
        paths.get_split_ids_path("{language}"),
        paths.get_exclusions_path("{language}"),
    params:
        job=lambda wildcards: job_specs.build_split_job(wildcards.language).params_json,
    log:
        paths.get_log_path("split_corpus", "{language}"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"


rule read_extra_text:
    """Read a language's `extra_text`, without its validation and test transcripts."""
    input:
        lambda w: job_specs.build_extra_text_job(w.language).inputs,
    output:
        paths.get_extra_text_path("{language}"),
        paths.get_extra_text_exclusions_path("{language}"),
    params:
        job=lambda w: job_specs.build_extra_text_job(w.language).params_json,
    log:
        paths.get_log_path("read_extra_text", "{language}"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"
