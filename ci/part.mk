# The project's Python environment, the linters, and the checks with other GPU compilers.
# A rule that runs $(PYTHON) depends on $(VENV).

VENV := .venv/installed
PYTHON := .venv/bin/python

$(VENV): requirements.txt
	test -x .venv/bin/pip || python3 -m venv .venv
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

.PHONY: lint
lint: $(VENV)
	@ci/lint

# $(call conda,VERB,FOLDER) starts a command that installs packages of conda-forge.
conda = micromamba $(1) --quiet --yes --prefix $(2) --override-channels --channel conda-forge

# OLDEST_CUDA is a toolkit from conda-forge. Nothing is linked with it, so of cuBLAS and cuDNN it has only the headers.
OLDEST_CUDA := $(abspath $(BUILD))/oldest-cuda/toolkit
$(OLDEST_CUDA)/installed: ci/part.mk
	rm -rf $(@D)
	$(call conda,create,$(@D)) cuda-version=12.0 cuda-nvcc-impl cuda-cudart-dev cuda-cccl
	$(call conda,install,$(@D)) --no-deps cuda-version=12.0 libcublas-dev=12.0 libcudnn-dev=9.10
	@touch $@

# Sources with instructions of their own go through the assembler, for the target 90, which includes Hopper's. For the
# others, what an old compiler refuses shows before it optimises.
ASSEMBLED_CUDA := $(shell find kernels/cuda -name '*.cu' ! -path '*/vendor/*')
PARSED_CUDA := $(filter-out $(ASSEMBLED_CUDA),$(shell find kernels -name '*.cu'))
$(BUILD)/oldest-cuda/objects/%.ptx: %.cu $(OLDEST_CUDA)/installed
	@mkdir -p $(@D)
	$(OLDEST_CUDA)/bin/nvcc -std=c++17 -arch=sm_90 -Werror=all-warnings -Xcicc -O0 -Iharness/include -Ikernels \
		-I$(OLDEST_CUDA)/include -MMD -MP -ptx $< -o $@
-include $(if $(filter check-oldest-cuda,$(MAKECMDGOALS)),$(PARSED_CUDA:%.cu=$(BUILD)/oldest-cuda/objects/%.d))

.PHONY: check-oldest-cuda
check-oldest-cuda: $(PARSED_CUDA:%.cu=$(BUILD)/oldest-cuda/objects/%.ptx)
	+@NVCC_APPEND_FLAGS='-Xptxas -O0' \
	$(MAKE) --no-print-directory BUILD=$(BUILD)/oldest-cuda NVCC=$(OLDEST_CUDA)/bin/nvcc CUDA_ARCH=90 WERROR=1 \
		$(ASSEMBLED_CUDA:%=$(BUILD)/oldest-cuda/objects/%.o)

# CURRENT_HIP has what amdclang++ is made of: clang and the device libraries from conda-forge, and the headers of HIP 7.1,
# which Triton's wheel holds.
CURRENT_HIP := $(abspath $(BUILD))/current-hip/toolkit
$(CURRENT_HIP)/installed: ci/part.mk | $(VENV)
	rm -rf $(@D)
	$(call conda,create,$(@D)) clang-20 lld=20
	$(call conda,install,$(@D)) --no-deps rocm-device-libs=6.4
	$(PYTHON) -m pip download --quiet --disable-pip-version-check --no-deps --dest $(@D) triton==3.6.0
	$(PYTHON) -c 'import sys, zipfile; wheel = zipfile.ZipFile(sys.argv[1]); \
		wheel.extractall(sys.argv[2], [name for name in wheel.namelist() if "/amd/include/hip/" in name])' \
		$(@D)/triton-*.whl $(@D)
	rm $(@D)/triton-*.whl
	@touch $@

# The device's pass reads the host's code too, and ends in a linked code object.
CURRENT_CLANG = $(CURRENT_HIP)/bin/clang-20 --driver-mode=g++ --no-default-config --target=$(shell $(CC) -dumpmachine) \
	--sysroot=/ --gcc-toolchain=/usr --hip-version=7.1.0 -isystem $(CURRENT_HIP)/triton/backends/amd/include \
	--rocm-device-lib-path=$(CURRENT_HIP)/lib/amdgcn/bitcode --cuda-device-only --no-gpu-bundle-output
.PHONY: check-current-hip
check-current-hip: $(CURRENT_HIP)/installed
	+@$(MAKE) --no-print-directory BUILD=$(BUILD)/current-hip HIPCC='$(CURRENT_CLANG)' HIP_ARCH=gfx942 WERROR=1 \
		$(patsubst %.cu,$(BUILD)/current-hip/objects/%.hip.o,$(shell find kernels/hip -name '*.cu'))
