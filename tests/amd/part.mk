# Doubles of AMD SMI, rocBLAS and the HIP runtime, and a simulated card that takes its facts from the device `hip`.

AMD_DOUBLES := $(addprefix $(BUILD)/tests/,amd-card.so amd-smi/libamd_smi.so rocblas/librocblas.so)
TEST_PARTS += $(AMD_DOUBLES) $(PLUGINS)/vendor/hip-rocblas.so

$(call objects,tests/amd/amd_smi.c tests/amd/rocblas.c): PART_FLAGS = -fvisibility=default
$(BUILD)/tests/amd-card.so: $(call objects,tests/amd/card.c)
$(BUILD)/tests/amd-smi/libamd_smi.so: $(call objects,tests/amd/amd_smi.c)
$(BUILD)/tests/rocblas/librocblas.so: $(call objects,tests/amd/rocblas.c)
$(AMD_DOUBLES):
	$(link_plugin) -ldl

ifneq ($(HIPCC),)
TEST_PARTS += $(BUILD)/tests/hip-runtime.so
$(call hip_objects,tests/amd/hip_runtime.cu): PART_FLAGS = -fvisibility=default -Wno-unused-parameter
$(BUILD)/tests/hip-runtime.so: $(call hip_objects,tests/amd/hip_runtime.cu)
	$(link_plugin)
endif
