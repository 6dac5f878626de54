# The test device `card`, and the doubles of NCCL, NVML and ROCm SMI that know it. card.h says how to use them.

CARD_PARTS := $(addprefix $(BUILD)/tests/,card.so nccl.so nvml/libnvidia-ml.so.1 rocm/librocm_smi64.so)
TEST_PARTS += $(CARD_PARTS)
.PHONY: test-card
test-card: $(CARD_PARTS)

$(BUILD)/objects/tests/card/%.o: PART_FLAGS = -Ikernels
$(call objects,$(addprefix tests/card/,nccl.c nvml.c rocm_smi.c)): PART_FLAGS = -fvisibility=default
$(BUILD)/tests/card.so: $(call objects,$(addprefix tests/card/,device.c kernels.c model_kernels.c probes.c) \
	kernels/cpu/mapping.c kernels/cpu/control_groups.c kernels/cpu/probes.c)
$(BUILD)/tests/nccl.so: $(call objects,tests/card/nccl.c)
$(BUILD)/tests/nvml/libnvidia-ml.so.1: $(call objects,tests/card/nvml.c)
$(BUILD)/tests/rocm/librocm_smi64.so: $(call objects,tests/card/rocm_smi.c)
$(CARD_PARTS):
	@mkdir -p $(@D)
	$(CC) -shared -fopenmp $(LINK_FLAGS) -o $@ $^ -ldl -lm
