PYTHON ?= python3
PORT ?= 8080
BIN := .venv/bin
BENCHMARK := $(BIN)/python -m benchmarks
BENCHMARKS := $(addprefix bench-,pipeline quantize serving evaluation arena interfaces cluster)
DATA = $(or $(PUBLIC_DATA),$(error Set PUBLIC_DATA to the folder that docs/benchmarks.md describes))

.PHONY: install demo test test-cuda test-gptq test-readme test-cluster test-faults lint generate
.PHONY: bench bench-gpu $(BENCHMARKS)
.NOTPARALLEL:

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

# With no GPU, the kernels are compiled for four cards and run in Triton's interpreter.
# A CUDA build of torch brings its own Triton.
test-cuda: install
	$(BIN)/python -c 'import triton' 2>/dev/null || test -d .triton || $(BIN)/pip install --quiet --no-deps --target .triton triton==3.7.1
	PYTHONPATH=.triton $(BIN)/pytest -k cuda tests/cuda tests/serving

# Apart, since gptqmodel pins an older numpy.
.venv-gptq/installed: pyproject.toml
	$(PYTHON) -m venv .venv-gptq
	.venv-gptq/bin/pip install --quiet --editable '.[gptq]' 'compressed-tensors>=0.21,<0.22' pytest
	touch $@

test-gptq: .venv-gptq/installed
	.venv-gptq/bin/pytest -m gptq tests/quantization/test_gptq.py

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

.peers/%/installed: benchmarks/peers/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

bench: $(BENCHMARKS)

bench-pipeline: install
	$(BENCHMARK).pipeline

bench-quantize: install .peers/quantizers/installed
	$(BENCHMARK).quantize --model 360m --profile int8
	$(BENCHMARK).quantize --model 360m --profile int4
	$(BENCHMARK).quantize --model 3b --profile int8
	$(BENCHMARK).quantize --model 3b --profile int4
	$(BENCHMARK).quantize_damage $(DATA)/persona_chats.jsonl --profile int8
	$(BENCHMARK).quantize_damage $(DATA)/persona_chats.jsonl --profile int4
	$(BENCHMARK).quantize_overlap

bench-serving: install
	$(BIN)/python benchmarks/serving.py prepare
	$(BIN)/python benchmarks/serving.py best-of-n
	$(BIN)/python benchmarks/serving.py damage $(DATA)/persona_chats.jsonl
	$(BIN)/python benchmarks/serving.py transformers --rounds 1
	$(BIN)/python benchmarks/serving.py paths
	$(BIN)/python benchmarks/serving.py chat $(DATA)/persona_chats.jsonl
	$(BIN)/python benchmarks/serving_limits.py

bench-evaluation: install .peers/guidellm/installed
	$(BENCHMARK).evaluation
	$(BENCHMARK).judge accuracy $(DATA)/safety_moderation.jsonl --model unitary/toxic-bert
	$(BENCHMARK).judge speed $(DATA)/safety_moderation.jsonl --model unitary/toxic-bert

bench-arena: install .peers/arena-rank/installed
	$(BIN)/python benchmarks/ratings.py
	$(BIN)/python benchmarks/ratings.py --file $(DATA)/votes_llmfao.csv
	$(BENCHMARK).retirement --arenas 120
	$(BENCHMARK).leaderboard --database sqlite
	$(BENCHMARK).leaderboard --database postgresql
	$(BENCHMARK).gateway

bench-interfaces: install
	$(BENCHMARK).interfaces --size small
	$(BENCHMARK).interfaces --size large
	$(BENCHMARK).limits

# The first line installs SeaweedFS, which the last two need.
bench-cluster: export K8S_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/test-cluster
bench-cluster: install .peers/awscli/installed
	CLUSTER_PROGRAM=benchmarks.cluster tests/cluster/run readiness
	CLUSTER_PROGRAM=benchmarks.cluster tests/cluster/run queue
	PATH="$$PATH:$$K8S_TOOLS/s3/bin" $(BENCHMARK).s3_transfer --shards 1 --shard-mb 200
	PATH="$$PATH:$$K8S_TOOLS/s3/bin" $(BENCHMARK).s3_transfer --shards 4 --shard-mb 250

bench-gpu: install
	$(BENCHMARK).quantize_gpu
	$(BENCHMARK).serving_gpu --profiles int8 fp8 int4 --reward --transformers
