# The GPU device and the portable kernels, built by nvcc for the kind `cuda`, and by hipcc or amdclang++ for `hip`.

GPU_DEVICE_SOURCES := $(wildcard kernels/hip/device/*.cu)
PORTABLE_SOURCES := $(wildcard kernels/hip/*.cu)

ifeq ($(NO_NVCC),)
PARTS_cuda += $(PLUGINS)/cuda.so $(PLUGINS)/cuda-hip.so
$(call cuda_objects,$(PORTABLE_SOURCES)): PART_FLAGS = -fmad=false
$(PLUGINS)/cuda.so: $(call cuda_objects,$(GPU_DEVICE_SOURCES))
	$(link_cuda_plugin) -ldl
$(PLUGINS)/cuda-hip.so: $(call cuda_objects,$(PORTABLE_SOURCES))
	$(link_cuda_plugin)
else
PARTS_cuda += $(PLUGINS)/cuda.absent
$(PLUGINS)/cuda.absent: WHY = $(NO_NVCC)
endif

# $(call hip_compiler_in,FOLDER/) gives the commands that look there, or on PATH for no folder.
hip_compiler_in = command -v '$(1)hipcc' || command -v '$(1)amdclang++'
HIPCC ?= $(shell $(if $(ROCM_PATH),$(call hip_compiler_in,$(ROCM_PATH)/bin/) ||) $(call hip_compiler_in,) || \
	$(call hip_compiler_in,/opt/rocm/bin/))
HIPCC := $(HIPCC)
# hipcc passes these to its clang by itself.
IS_HIP_CLANG := $(findstring clang,$(notdir $(firstword $(HIPCC))))
HIP_LANGUAGE := $(if $(IS_HIP_CLANG),-x hip)
HIP_LINK := $(if $(IS_HIP_CLANG),--hip-link -frtlib-add-rpath)

# HIP_ARCH is a list such as `gfx90a,gfx1030`. With none, and no card to ask, there is one target of each wave size.
HIP_CARDS = $(shell [ -e /dev/kfd ] && PATH="$(dir $(firstword $(HIPCC))):$$PATH:/opt/rocm/bin" \
	rocm_agent_enumerator 2>/dev/null | grep -v gfx000)
HIP_TARGETS := $(call word_list,$(or $(HIP_ARCH),$(if $(HIPCC),$(HIP_CARDS)),gfx90a gfx1030))
HIP_STAMP := $(call target_stamp,hip,$(HIP_TARGETS))
$(HIP_STAMP):

# Without HIP_PLATFORM, hipcc hands over to nvcc where it finds one.
HIP_COMMAND = HIP_PLATFORM=amd $(HIPCC) $(addprefix --offload-arch=,$(HIP_TARGETS))
HIP_FLAGS = -std=c++17 -O2 $(WARNINGS) -Wno-missing-field-initializers -fPIC -fvisibility=hidden -ffp-contract=off \
	-fno-gpu-flush-denormals-to-zero -fhip-fp32-correctly-rounded-divide-sqrt -Iharness/include -Ikernels -MMD -MP

hip_objects = $(patsubst %.cu,$(BUILD)/objects/%.hip.o,$(1))
$(BUILD)/objects/%.hip.o: %.cu $(HIP_STAMP)
	@mkdir -p $(@D)
	$(HIP_COMMAND) $(HIP_LANGUAGE) $(HIP_FLAGS) $(HIPFLAGS) $(PART_FLAGS) -c $< -o $@
link_hip_plugin = @mkdir -p $(@D) && rm -f $(@:.so=.absent) && echo link $@ && \
	$(HIP_COMMAND) $(HIP_LINK) -shared $(LDFLAGS) -o $@ $(filter %.o,$^)

ifneq ($(HIPCC),)
PARTS_hip += $(PLUGINS)/hip.so $(PLUGINS)/hip-hip.so
$(PLUGINS)/hip.so: $(call hip_objects,$(GPU_DEVICE_SOURCES))
	$(link_hip_plugin)
$(PLUGINS)/hip-hip.so: $(call hip_objects,$(PORTABLE_SOURCES))
	$(link_hip_plugin)
else
PARTS_hip += $(PLUGINS)/hip.absent
$(PLUGINS)/hip.absent: WHY = hipcc was not found under ROCM_PATH, on PATH or in /opt/rocm, nor was amdclang++: \
	install ROCm, or the packages hipcc, libamdhip64-dev and rocm-device-libs
endif
