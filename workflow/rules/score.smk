rule decode_test_set:
    """Decode a language's test split with one model."""
    input:
        lambda wildcards: job_specs.build_decode_job(wildcards.run, wildcards.language).inputs,
    output:
        paths.get_decoded_path("{run}", "{language}"),
    params:
        job=lambda wildcards: job_specs.build_decode_job(wildcards.run, wildcards.language).params_json,
    log:
        paths.get_log_path("decode_test_set", "{run}/{language}"),
    threads: estimator.get_decoding_threads
    resources:
        **estimator.get_rule_resources("decode"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"


rule score_test_set:
    """Compute the error rates of one model's hypotheses for one test split."""
    input:
        lambda wildcards: job_specs.build_score_job(wildcards.run, wildcards.language).inputs,
    output:
        paths.get_score_path("{run}", "{language}"),
        paths.get_hypotheses_path("{run}", "{language}"),
    params:
        job=lambda wildcards: job_specs.build_score_job(wildcards.run, wildcards.language).params_json,
    log:
        paths.get_log_path("score_test_set", "{run}/{language}"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"


rule collect_scores:
    """Collect all scores in scores.csv."""
    input:
        lambda wildcards: job_specs.build_collect_job().inputs,
    output:
        paths.scores_path,
    params:
        job=lambda wildcards: job_specs.build_collect_job().params_json,
    log:
        paths.get_log_path("collect_scores", "scores"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"
