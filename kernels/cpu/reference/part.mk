# The oracle: cpu-reference.so.

PARTS_cpu += $(PLUGINS)/cpu-reference.so

# Nothing reads errno or the exception flags, and loops with a sqrt or a comparison vectorise only without them.
$(BUILD)/objects/kernels/cpu/reference/%.o: PART_FLAGS = -O3 -fno-math-errno -fno-trapping-math

$(PLUGINS)/cpu-reference.so: $(call objects,$(wildcard kernels/cpu/reference/*.c))
	$(link_plugin)
