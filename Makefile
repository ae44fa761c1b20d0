# Each target does its own set-up on Debian: missing packages, .venv and the build.

BUILD ?= build
PYTHON ?= python3
JOBS ?= $(shell nproc)
# For the tests on the real clock, which mostly wait.
TEST_JOBS ?= 10

VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)
# The tests start thousands of interpreters, and each would compile its modules again.
unexport PYTHONDONTWRITEBYTECODE

BUILD_PACKAGES := gcc libc6-dev libcmocka-dev libevent-dev libjansson-dev python3-dev python3-venv
TEST_PACKAGES := g++ git pkgconf tmux fish mandoc zsh
PACKAGING_PACKAGES := ccache git
BROWSER_PACKAGES := chromium
LATEX_PACKAGES := poppler-utils texlive-latex-base
CLUSTER_PACKAGES := iproute2 mpich openmpi-bin prometheus slurm-client slurmctld slurmd
CLANG_PACKAGES := clang clang-format clang-tidy g++ libclang-rt-dev
CROSS_PACKAGES := binutils-aarch64-linux-gnu qemu-user

C_FILES = $(shell find include src python tests bench examples -name '*.[ch]' -o -name '*.cpp')
SELF_CONTAINED = not (frameworks or peers or cluster or browser or serving or latex or packaging or rehearsal)
DETAILED_BENCHMARKS = background comparing overhead platform_accuracy python_window watching wrap_throughput \
	reports scaling scrape smi_accuracy proxy zeus_window

# $(call compile,DIRECTORY,OPTIONS)
compile = cmake -S . -B $(1) -G Ninja --log-level=WARNING -DJOULES_TESTS=ON -DJOULES_PYTHON=ON \
	-DPython_EXECUTABLE=$(VENV)/bin/python $(2) && \
	cmake --build $(1) --parallel $(JOBS)
ctest = ctest --test-dir $(1) --parallel $(JOBS) --output-on-failure --no-tests=error
pytest = env JOULES_BUILD_DIR=$(1) pytest --dist worksteal -q -rsfE
suite = env JOBS=$(JOBS) TEST_JOBS=$(TEST_JOBS) .ci/suite $(1)

.NOTPARALLEL:
.PHONY: build demo test test-frameworks lint sanitize sanitize-address sanitize-thread fuzz bench \
	build-clang setup nvidia-stub kernel-header test-peers test-browser test-serving test-cluster cross bench-details \
	stress test-hardware test-packaging test-rehearsal test-latex build-address build-thread downloads

build: setup
	$(call compile,$(BUILD),$(CMAKE_OPTIONS))

demo: build
	@JOULES_BUILD_DIR=$(BUILD) python examples/demo.py

test: build nvidia-stub kernel-header
	@packaging/apt-install $(TEST_PACKAGES)
	$(call ctest,$(BUILD))
	$(call suite,$(BUILD)) '$(SELF_CONTAINED)'

# One at a time, so that each build finds the objects of the one before.
test-packaging: build
	@packaging/apt-install $(PACKAGING_PACKAGES)
	$(call pytest,$(BUILD)) -m packaging

test-rehearsal: build
	$(call pytest,$(BUILD)) -m rehearsal

# One at a time: they keep a processor busy, and check figures that depend on timing.
test-frameworks: build .venv/frameworks.installed
	$(call pytest,$(BUILD)) -m frameworks

test-peers: build .venv/peers/installed $(BUILD)/matcha-gpu
	$(call pytest,$(BUILD)) --numprocesses 4 -m peers

test-browser: build
	@packaging/apt-install $(BROWSER_PACKAGES)
	$(call pytest,$(BUILD)) --numprocesses $(JOBS) -m browser

test-latex: build
	@packaging/apt-install $(LATEX_PACKAGES)
	$(call pytest,$(BUILD)) -m latex

test-serving: build .venv/llama/smol.gguf
	$(call pytest,$(BUILD)) -m serving

test-cluster: build .venv/frameworks.installed
	@packaging/apt-install $(CLUSTER_PACKAGES)
	$(call pytest,$(BUILD)) -m cluster

# For a machine that is lent for minutes, so it sets nothing up and leaves out every optional
# library. The caller's own Python goes before .venv's, whose PyTorch has no CUDA.
test-hardware: PATH := $(patsubst $(VENV)/bin:%,%,$(PATH)):$(VENV)/bin
test-hardware: DIRECTORY = $(abspath $(BUILD))-hardware
test-hardware: RECORD = $(DIRECTORY)/$(shell date +%Y%m%d-%H%M%S).jsonl
test-hardware:
	cmake -S . -B $(DIRECTORY) --log-level=WARNING -DJOULES_PYTHON=ON -DJANSSON_INCLUDE_DIR=OFF \
		-DLIBEVENT_INCLUDE_DIR=OFF $(CMAKE_OPTIONS) \
		-DPython_EXECUTABLE="$$($(PYTHON) -c 'import sys; print(sys.executable)')"
	cmake --build $(DIRECTORY) --parallel $(JOBS) --target joules_cli joules_python
	PYTHONPATH=$(DIRECTORY)/python$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) -u tests/hardware/run.py \
		$(DIRECTORY)/bin/joules "$(RECORD)" $(HARDWARE_OPTIONS)

# One file at a time, at fixed addresses, so that the analyser takes the same paths on every run.
lint: build-clang
	ruff check
	ruff format --check
	mypy
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	@echo clang-tidy; printf '%s\n' $(filter-out examples/%,$(filter %.c,$(C_FILES))) | \
		xargs -P $(JOBS) -n 1 setarch -R clang-tidy --quiet -p $(BUILD)-clang \
		--extra-arg=-fno-caret-diagnostics
	clang-tidy --quiet $(filter examples/%,$(C_FILES)) -- -Iinclude -fno-caret-diagnostics

sanitize: sanitize-address sanitize-thread
build-address: SANITIZERS = address,undefined
build-thread: SANITIZERS = thread
sanitize-address: RUNTIME = libasan.so
sanitize-thread: RUNTIME = libtsan.so
# The tests wait as long as before but compute for longer, so fewer workers fill the processors.
sanitize-address sanitize-thread: TEST_JOBS = 6
SANITIZED = $(SELF_CONTAINED) and not unsanitized
# A meter on a virtual clock has no threads, and so no race to find.
sanitize-thread: SANITIZED += and not computes

build-address build-thread: build-%: setup
	$(call compile,$(abspath $(BUILD))-$*,-DJOULES_SANITIZE=$(SANITIZERS) $(CMAKE_OPTIONS))

# The runtimes can fail to start where the kernel randomises many address bits, hence setarch.
# Reports go to files, so that one from a process whose status no test reads still counts.
# TSan would sleep for a second at exit beside a hung driver's thread.
# For the SDK, Python needs the runtime loaded first. It never frees all its memory, and the
# runtimes do not support a fork beside threads.
sanitize-address sanitize-thread: DIRECTORY = $(abspath $(BUILD))-$(@:sanitize-%=%)
sanitize-address sanitize-thread: sanitize-%: build-%
	@packaging/apt-install $(TEST_PACKAGES)
	setarch -R $(call ctest,$(DIRECTORY))
	rm -f $(DIRECTORY)/report.*
	export $(foreach tool,ASAN TSAN UBSAN,$(tool)_OPTIONS=log_path=$(DIRECTORY)/report); \
	TSAN_OPTIONS=$$TSAN_OPTIONS:atexit_sleep_ms=0:suppressions=$(CURDIR)/tests/support/tsan.supp; \
	setarch -R $(call suite,$(DIRECTORY)) '$(SANITIZED)' --ignore tests/python && \
	setarch -R env LD_PRELOAD=$$($(CC) -print-file-name=$(RUNTIME)) LSAN_OPTIONS=detect_leaks=0 \
		PYTHONMALLOC=malloc $(call pytest,$(DIRECTORY)) --numprocesses 4 \
		-m 'extension and not (forks or memory)' tests/python; \
	status=$$?; \
	for report in $(DIRECTORY)/report.*; do [ ! -e $$report ] || { cat $$report; status=1; }; done; \
	exit $$status

fuzz: build-clang
	setarch -R $(call ctest,$(BUILD)-clang) --tests-regex fuzz

cross: setup .venv/cross.installed
	@packaging/apt-install $(CROSS_PACKAGES)
	JOBS=$(JOBS) .ci/cross $(BUILD)-cross macos linux

bench: build .venv/frameworks.installed .venv/peers/installed
	JOULES_BUILD_DIR=$(BUILD) python bench/accuracy.py
	JOULES_BUILD_DIR=$(BUILD) python bench/request_accuracy.py
	JOULES_BUILD_DIR=$(BUILD) python bench/side_by_side.py

bench-details: build .venv/peers/installed
	$(BUILD)/tests/steps/bench_scanner
	for name in $(DETAILED_BENCHMARKS); do JOULES_BUILD_DIR=$(BUILD) python bench/$$name.py || exit; done

stress: build
	JOULES_STRESS=all JOULES_BUILD_DIR=$(BUILD) pytest -q -s -m stress

# Every C file, the fuzz targets among them, and so the commands that clang-tidy reads.
build-clang: setup
	@packaging/apt-install $(CLANG_PACKAGES)
	$(call compile,$(BUILD)-clang,-DCMAKE_C_COMPILER=clang -DJOULES_FUZZ=ON -DJOULES_WERROR=ON)

# All that the checks fetch, so that .ci/run can fetch it while it compiles.
downloads: .venv/frameworks.installed .venv/cross.installed .venv/peers/installed nvidia-stub \
		kernel-header .venv/llama/smol.gguf
	@packaging/apt-install $(TEST_PACKAGES) $(PACKAGING_PACKAGES) $(BROWSER_PACKAGES) \
		$(LATEX_PACKAGES) $(CLUSTER_PACKAGES) $(CLANG_PACKAGES) $(CROSS_PACKAGES)

setup: .venv/dev.installed
	@packaging/apt-install $(BUILD_PACKAGES)

.venv/bin/pip:
	@packaging/apt-install $(BUILD_PACKAGES)
	$(PYTHON) -m venv .venv

.venv/%.installed: requirements-%.txt | .venv/bin/pip
	.venv/bin/pip install --quiet --requirement $<
	@touch $@

# The tools that joules replaces have an environment of their own: compat/ takes the same names.
.venv/peers/installed: requirements-peers.txt | .venv/bin/pip
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet --requirement $<
	@touch $@

# matcha's earlier distribution has the same module names as its current one.
$(BUILD)/matcha-gpu: | .venv/peers/installed
	.venv/peers/bin/pip install --quiet --no-deps --target $@ matcha-gpu==0.2.6

.venv/llama/bin/llama-server: | .venv/bin/pip
	@command -v micromamba >/dev/null || { echo "Install micromamba, which gets llama.cpp" >&2; exit 1; }
	micromamba create --quiet -y -p $(VENV)/llama -c conda-forge 'llama.cpp=*=cpu*'

.venv/llama/smol.gguf: | .venv/serving.installed .venv/llama/bin/llama-server
	python tests/support/small_model.py $@.part
	mv $@.part $@

# NVIDIA ships its stub library in no Python package. Without it, one test is skipped.
nvidia-stub: $(if $(shell command -v micromamba),.venv/cuda/lib/stubs)

.venv/cuda/lib/stubs: | .venv/bin/pip
	micromamba create --quiet -y -p $(VENV)/cuda -c conda-forge --no-deps cuda-nvml-dev

# The kernel's own layouts of AMD's gpu_metrics. Without Debian 12 or 13, two tests are skipped.
kernel-header: $(if $(shell grep -s '^1[23]' /etc/debian_version),.venv/kernel/kgd_pp_interface.h)

.venv/kernel/kgd_pp_interface.h: | .venv/bin/pip
	@packaging/apt-install linux-source-6.12 xz-utils
	mkdir -p $(@D)
	tar -xf /usr/src/linux-source-6.12.tar.xz -C $(@D) --strip-components=6 --occurrence \
		linux-source-6.12/drivers/gpu/drm/amd/include/$(@F)
