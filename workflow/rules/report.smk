rule make_table:
    """Write one table as CSV, Markdown and LaTeX."""
    input:
        lambda wildcards: job_specs.build_table_job(wildcards.table).inputs,
    output:
        paths.get_table_paths("{table}"),
        paths.get_table_data_path("{table}"),
    params:
        job=lambda wildcards: job_specs.build_table_job(wildcards.table).params_json,
    log:
        paths.get_log_path("make_table", "{table}"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"


rule draw_figure:
    """Draw one figure as PNG and PDF."""
    input:
        lambda wildcards: job_specs.build_figure_job(wildcards.figure).inputs,
    output:
        paths.get_figure_paths("{figure}"),
    params:
        job=lambda wildcards: job_specs.build_figure_job(wildcards.figure).params_json,
    log:
        paths.get_log_path("draw_figure", "{figure}"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"


rule write_report:
    """Write all tables and figures to one self-contained HTML page."""
    input:
        lambda wildcards: job_specs.build_page_job().inputs,
    output:
        paths.report_path,
    params:
        job=lambda wildcards: job_specs.build_page_job().params_json,
    log:
        paths.get_log_path("write_report", "report"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/job.py"
