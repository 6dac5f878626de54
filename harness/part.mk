# The harness: build/assay, with links to the suites and golden files that it looks for beside itself.

HARNESS_MODULES := libxml-2.0 jansson hwloc
HARNESS_FLAGS := -Iharness $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(HARNESS_MODULES) 2>/dev/null))
HARNESS_LIBS = -fopenmp $(shell pkg-config --libs $(HARNESS_MODULES)) -ldl -lm
# All but the command line, for the unit tests and fuzzers to link with.
LIBRARY_SOURCES := $(filter-out harness/cli/%,$(wildcard harness/*/*.c))
HARNESS := $(BUILD)/assay $(BUILD)/suites $(BUILD)/golden

$(BUILD)/objects/harness/%.o: PART_FLAGS = $(HARNESS_FLAGS)

$(BUILD)/assay: $(call objects,$(LIBRARY_SOURCES) $(wildcard harness/cli/*.c))
	$(CC) $(LINK_FLAGS) -o $@ $^ $(HARNESS_LIBS)

$(BUILD)/suites $(BUILD)/golden:
	@mkdir -p $(@D) && ln -sfnr $(@F) $@
