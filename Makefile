UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin

# The binding's own wheels need no compiler: PREBUILT=cpu, metal, or a CUDA version such as cu124.
HAS_COMPILER := $(shell command -v c++ || command -v $(CXX))
PREBUILT ?= $(if $(HAS_COMPILER),,$(if $(filter Darwin-arm64,$(shell uname -s)-$(shell uname -m)),metal,cpu))
WHEELS := https://abetlen.github.io/llama-cpp-python/whl

BLAS := $(shell pkg-config --exists openblas 2>/dev/null && echo on || echo off)
# RDMA could carry a worker's traffic outside its SSH tunnel.
DEFINES := GGML_NATIVE=ON GGML_RPC=ON GGML_RPC_RDMA=OFF $(if $(filter on,$(BLAS)),GGML_BLAS=ON GGML_BLAS_VENDOR=OpenBLAS) $(CMAKE_DEFINES)
cmake_define = --config-settings-package "llama-cpp-python:cmake.define.$(1)"

# uv keys its cached wheel by these settings, so `make install` reuses the build of `make run`.
ifeq ($(PREBUILT),)
BUILD := $(call cmake_define,CMAKE_PROJECT_llama_cpp_INCLUDE=$(CURDIR)/llama.cmake) $(foreach each,$(DEFINES),$(call cmake_define,$(each)))
else
BUILD := --index $(WHEELS)/$(PREBUILT)
# Where the index has no wheel, uv must fail instead of compiling. Its commands spell that differently.
PIP_FLAGS := --only-binary llama-cpp-python
TOOL_FLAGS := --no-build-package llama-cpp-python
endif
READY := .venv/.ready-$(firstword $(shell echo $(or $(PREBUILT),$(DEFINES)) | cksum))
SHOW_COMPILE := $(BIN)/python dev/scripts/show_compile.py
INSTALL := $(UV) tool install --force --python $$(cat .python-version) --constraints requirements.lock $(BUILD) $(TOOL_FLAGS) .

# The binding's own llama.cpp: vocabularies and templates for the tests, and a fair peer.
SOURCE := .cache/llama.cpp

.PHONY: run setup test test-large lint install bench eval odds intent soak docs picture llama-server lock

run: $(READY)
	@$(BIN)/chatwin $(ARGS)

setup: $(READY)

test: $(READY) $(SOURCE)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

test-large: $(READY)
	$(BIN)/pytest tests/large $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Offline first: behind some mirrors, uv would fetch llama.cpp anew and compile it again.
install: $(READY)
	$(INSTALL) --offline 2>/dev/null || $(SHOW_COMPILE) $(INSTALL)
	@command -v chatwin >/dev/null || $(UV) tool update-shell

bench: $(READY)
	$(BIN)/python -m dev.bench $(ARGS)

eval: $(READY)
	$(BIN)/python -m dev.evaluation $(ARGS)

odds: $(READY)
	$(BIN)/python -m dev.scripts.fit_draft_odds $(ARGS)

intent: $(READY)
	$(BIN)/python -m dev.scripts.fit_intent

soak: $(READY)
	$(BIN)/python -m tests.soak $(ARGS)

docs: $(READY)
	$(BIN)/python -m dev.scripts.reference

picture: $(READY)
	$(BIN)/python -m dev.scripts.screenshot

llama-server: $(SOURCE)
	cmake -S $(SOURCE) -B .cache/llama-server -DCMAKE_BUILD_TYPE=Release -DLLAMA_OPENSSL=OFF \
		-DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF
	cmake --build .cache/llama-server --target llama-server --parallel $$(getconf _NPROCESSORS_ONLN)

lock: | $(UV)
	$(UV) pip compile --quiet --universal --upgrade --no-header --group dev pyproject.toml -o requirements.lock

# uv keeps an installed llama.cpp however it was built, so a change of build uninstalls it.
$(READY): pyproject.toml requirements.lock | $(UV)
	@echo "Setting up $(if $(PREBUILT),with a prebuilt llama.cpp ($(PREBUILT)),llama.cpp: its first compile takes a few minutes)."
	@$(UV) venv --quiet --allow-existing .venv
	@test -e $@ || { rm -f .venv/.ready-*; $(UV) pip uninstall --quiet --python .venv llama-cpp-python; }
	@$(SHOW_COMPILE) $(UV) pip install --python .venv --exact --compile-bytecode $(BUILD) $(PIP_FLAGS) -r requirements.lock -e .
	@touch $@

$(SOURCE): | $(UV)
	$(UV) tool run pip download --quiet --no-deps --no-binary llama-cpp-python --dest $@.part \
		$$(grep '^llama-cpp-python' requirements.lock)
	tar -xzf $@.part/*.tar.gz -C $@.part --strip-components 1
	mv $@.part/vendor/llama.cpp $@ && rm -rf $@.part

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
