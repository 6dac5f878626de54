# make install [PREFIX=/usr/local] [DESTDIR=...]   everything that can be built, or what DEVICE needs
# make dist [GLIBC=2.28]                           the same as a tarball, with the libraries that it needs
# make check-install                               runs the main job from both

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^.define ASSAY_VERSION "\(.*\)"/\1/p' harness/include/assay/assay.h)
INSTALLED_KINDS := $(sort cpu $(or $(firstword $(subst :, ,$(DEVICE))),$(KINDS)))
INSTALLED_PARTS := $(sort $(call parts,$(INSTALLED_KINDS)) $(call vendor_parts,$(INSTALLED_KINDS)))

.PHONY: install dist check-install check-jobs
# The folder reaches the shell through the environment, so that any name will do. make leaves a leading ~ unexpanded.
install: export TREE = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
install: $(HARNESS) $(INSTALLED_PARTS)
	$(if $(filter-out $(KINDS),$(INSTALLED_KINDS)),$(error DEVICE=$(DEVICE) is none of $(KINDS)))
	@ci/install "$$TREE" $(VERSION) $(BUILD) $(LIBASSAY) $(INSTALLED_PARTS:$(BUILD)/%=%)

# Those of each generation's targets that the compiler knows. Code for sm_80 also runs on sm_86 and sm_89.
DIST_CUDA_ARCH = $(or $(CUDA_ARCH),$(if $(filter %/cuda.so,$(INSTALLED_PARTS)), \
	$(filter sm_80 sm_90 sm_100 sm_120,$(shell $(NVCC) --list-gpu-code))))
DIST_HIP_ARCH = $(or $(HIP_ARCH),$(if $(and $(HIPCC),$(filter hip,$(INSTALLED_KINDS))), \
	$(foreach target,gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1200 gfx1201,$(shell \
	HIP_PLATFORM=amd $(HIPCC) --offload-arch=$(target) -x hip -E /dev/null >/dev/null 2>&1 && echo $(target)))))
DIST = $(BUILD)/dist/assay-$(VERSION)-linux-$(shell uname -m)

# With GLIBC, all is built again in a folder of its own. The machine's ROCm is for the machine's glibc, and so is left out.
GLIBC_TOOLS = $(abspath $(BUILD))/glibc-$(GLIBC)/tools
ifneq ($(GLIBC),)
dist:
	+@ci/with-glibc $(GLIBC) $(GLIBC_TOOLS) $(MAKE) --no-print-directory dist GLIBC= BUILD=$(BUILD)/glibc-$(GLIBC) \
		DIST=$(DIST) $(if $(filter hip hip:%,$(DEVICE)),,HIPCC=)
else
dist:
	@command -v patchelf >/dev/null || { echo 'make dist needs patchelf: run `make setup dist`' >&2; exit 1; }
	@rm -rf $(DIST)
	+@$(MAKE) --no-print-directory install DESTDIR= PREFIX=$(DIST) \
		CUDA_ARCH='$(strip $(DIST_CUDA_ARCH))' HIP_ARCH='$(strip $(DIST_HIP_ARCH))'
	@CC='$(CC) $(CPPFLAGS)' ci/pack $(DIST) '$(strip $(DIST_CUDA_ARCH))' '$(strip $(DIST_HIP_ARCH))'
endif

check-install:
	@ci/check-install $(or $(DEVICE),cpu) $(if $(GLIBC),$(GLIBC) $(GLIBC_TOOLS))

check-jobs: $(VENV)
	ASSAY_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -rs tests/test_ci_jobs.py
