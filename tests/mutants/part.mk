# make mutants [ARGS=...]: scores the suites against small changes to the kernels' own source.

# The objects have no debugging information, so that a change with no effect can leave them as they were.
# A misaligned load faults on a card, so here it traps on the emulator too.
MUTANT_BUILD := $(BUILD)/mutants
MUTANT_SETTINGS := BUILD=$(MUTANT_BUILD) CFLAGS=-O2 CXXFLAGS='-O1 -fsanitize=alignment -fsanitize-undefined-trap-on-error'
MUTANT_PLUGINS := cpu cpu-reference cpu-simd $(EMULATOR_KINDS) $(EMULATOR_KINDS:%=%-hip)
MUTANT_PARTS := $(MUTANT_BUILD)/assay $(MUTANT_PLUGINS:%=$(MUTANT_BUILD)/plugins/%.so)

.PHONY: mutants
mutants:
	+@$(MAKE) --silent $(MUTANT_SETTINGS) $(MUTANT_PARTS)
	@$(MAKE) --silent --dry-run --always-make $(MUTANT_SETTINGS) $(MUTANT_PARTS) >$(MUTANT_BUILD)/commands.txt
	python3 tests/mutants/measure.py --build $(MUTANT_BUILD) $(ARGS)
