# `make demo` and `make test` first install their dependencies into .venv.
#   make demo MODEL=sdd-yolo ARGS="--source clip.mkv"      make test ARGS="-k overlay"

VENV ?= .venv
BIN := $(VENV)/bin
export VENV
TARGET ?= x86-cpu
TESTS ?= tests/edge
# Tests spend much of their time waiting, so three workers keep two cores busy. More OpenMP threads
# would only compete with the workers.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 3 --dist loadgroup

.PHONY: demo export test test-fast test-appliance lint

demo:
	@scripts/setup.sh appliance
ifdef MODEL
	@if [ ! -d "edge/models/$(MODEL)" ] && [ -d "export/weights/$(MODEL)" ] && \
	    [ ! "bundles/$(MODEL)/model.onnx" -nt "export/weights/$(MODEL)/weights.safetensors" ]; then \
	    scripts/setup.sh export && $(BIN)/edge-export --target x86-cpu --model "$(MODEL)"; fi
endif
	@exec $(BIN)/edge-inspect demo $(if $(MODEL),--model "$(MODEL)") $(ARGS)

export:
	@scripts/setup.sh export
	$(BIN)/edge-export --target "$(TARGET)" $(ARGS)

test:
	@scripts/setup.sh dev
	$(PYTEST) $(ARGS)

# For use between commits: skips the tests that are marked slow.
test-fast:
	@scripts/setup.sh dev
	$(PYTEST) -m "not slow" $(ARGS)

# Only the code that runs on the appliance, which does not need torch.
test-appliance:
	@scripts/setup.sh test
	$(PYTEST) $(TESTS) $(ARGS)

lint:
	@scripts/setup.sh dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@scripts/setup.sh eslint
	node_modules/.bin/eslint .
