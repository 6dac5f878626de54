# The simd backend. elements.c is compiled for each instruction set, and the typed sources for each compute type too.

SIMD := kernels/cpu/simd
SIMD_SETS := plain $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine 2>/dev/null)),avx2 avx512)
SIMD_TYPES := f32 f64 i64
SIMD_TYPED := arithmetic tile
SIMD_FLAGS_avx2 := -mavx2 -mfma
SIMD_FLAGS_avx512 := $(SIMD_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512
# No bit-exact op has both a product and a sum to contract. errno and traps would keep loops from vectorising.
# clang warns of the loops that call the C library, which stay scalar.
SIMD_FLAGS := -ffp-contract=fast -fno-math-errno -fno-trapping-math -Wno-pass-failed
SIMD_OBJECTS := $(call objects,$(filter-out $(patsubst %,$(SIMD)/%.c,elements $(SIMD_TYPED)),$(wildcard $(SIMD)/*.c)))

# $(call simd_variant,SOURCES,SET,TYPE)
define simd_variant
SIMD_OBJECTS += $(patsubst %,$(BUILD)/objects/$(SIMD)/$(2)$(3:%=-%)/%.o,$(1))
$(BUILD)/objects/$(SIMD)/$(2)$(3:%=-%)/%.o: $(SIMD)/%.c
	@mkdir -p $$(@D)
	$$(CC) -std=c17 -fopenmp $$(COMMON_FLAGS) $$(CPPFLAGS) $$(CFLAGS) $(SIMD_FLAGS) $(SIMD_FLAGS_$(2)) -DSET=$(2) \
		$(3:%=-DNUMBER_%) -c $$< -o $$@
endef
$(foreach set,$(SIMD_SETS),$(eval $(call simd_variant,elements,$(set))) \
	$(foreach type,$(SIMD_TYPES),$(eval $(call simd_variant,$(SIMD_TYPED),$(set),$(type)))))

PARTS_cpu += $(PLUGINS)/cpu-simd.so
$(PLUGINS)/cpu-simd.so: $(SIMD_OBJECTS)
	$(link_plugin)
