PYTHON ?= python3
PORT ?= 8080
BIN := .venv/bin

.PHONY: install demo test test-readme test-cluster test-faults lint generate bench

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Audition needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m audition.serving.engine.kernels
	touch $@

demo: install
	$(BIN)/python examples/demo.py $(PORT)

test: install
	$(BIN)/pytest

test-readme: install
	$(BIN)/pytest -m readme tests/readme

test-cluster: install
	tests/cluster/run

test-faults: install
	$(BIN)/pytest -m 'faults and not cluster'
	tests/cluster/run -m 'faults and cluster'

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/generate.py --check

generate: install
	$(BIN)/python scripts/generate.py

bench: install
	$(BIN)/python -m benchmarks.pipeline
	$(BIN)/python -m benchmarks.quantize --model 360m
	$(BIN)/python -m benchmarks.quantize --model 3b
	$(BIN)/python -m benchmarks.quantize_overlap
	$(BIN)/python benchmarks/serving.py prepare
	$(BIN)/python benchmarks/serving.py best-of-n
	$(BIN)/python benchmarks/serving.py transformers
	$(BIN)/python benchmarks/serving.py chat $(PUBLIC_DATA)/persona_chats.jsonl
	$(BIN)/python benchmarks/judge.py accuracy $(PUBLIC_DATA)/safety_moderation.jsonl --model unitary/toxic-bert
	$(BIN)/python benchmarks/ratings.py
	$(BIN)/python benchmarks/retirement.py
	$(BIN)/python -m benchmarks.leaderboard
	$(BIN)/python -m benchmarks.gateway
	$(BIN)/python -m benchmarks.console
