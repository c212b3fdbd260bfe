PYTHON ?= python3
CORES ?= all
BIN := .venv/bin

.PHONY: install demo test test-fast lint benchmark publish

install: .venv/installed

.venv/installed: pyproject.toml envs/requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement envs/requirements.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/snakemake --cores $(CORES)
	@echo "Open results/demo/report.html"

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-fast: install
	$(BIN)/pytest --numprocesses 2 -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python benchmarks/run.py $(STUDY)

# `examples` quotes transcripts, so it is not published.
publish: install
	$(BIN)/snakemake --cores $(CORES) --set-threads train_run=1 --configfile workflow/studies/open.yaml
	rm -rf results/published/tables results/published/figures
	cp -R results/open/tables results/open/figures results/open/scores.csv results/published/
	rm results/published/tables/examples.*
