# make bench-fusion, make bench-queue [DEVICE=...]   time the runtime, beside PyTorch where python3 has it

RUNTIME_BENCH := $(BUILD)/tests/bench-runtime
TEST_PARTS += $(RUNTIME_BENCH)
$(RUNTIME_BENCH): $(call objects,tests/bench/runtime.c) $(BUILD)/$(LIBASSAY)
	$(link_program)

.PHONY: bench-fusion bench-queue
.SECONDEXPANSION:
bench-fusion bench-queue: bench-%: $(RUNTIME_BENCH) $$(call parts,$$(WANTED_KINDS))
	@python3 -B tests/bench/compare.py $(RUNTIME_BENCH) $* $(DEVICE)
