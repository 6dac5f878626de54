# The harness: build/assay and libassay, with links to the suites and golden files that the library looks for beside itself.

HARNESS_MODULES := libxml-2.0 jansson hwloc
HARNESS_FLAGS := -Iharness $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(HARNESS_MODULES) 2>/dev/null))
HARNESS_LIBS = -fopenmp $(shell pkg-config --libs $(HARNESS_MODULES)) -ldl -lm
# All but the command line, for the unit tests and fuzzers to link with.
LIBRARY_SOURCES := $(filter-out harness/cli/%,$(wildcard harness/*/*.c))
LIBASSAY := libassay.so.0
HARNESS := $(BUILD)/assay $(BUILD)/suites $(BUILD)/golden

$(BUILD)/objects/harness/%.o: PART_FLAGS = $(HARNESS_FLAGS)

$(BUILD)/$(LIBASSAY): $(call objects,$(LIBRARY_SOURCES) $(wildcard harness/cli/*.c))
	$(CC) -shared -Wl,-soname,$(@F) $(LINK_FLAGS) -o $@ $^ $(HARNESS_LIBS)

# An RPATH, unlike a RUNPATH, goes before LD_LIBRARY_PATH, where another assay's library would bring its own plugins.
$(BUILD)/assay: $(call objects,harness/main.c) $(BUILD)/$(LIBASSAY)
	$(CC) $(LINK_FLAGS) -o $@ $^ -Wl,--disable-new-dtags,-rpath,'$$ORIGIN'

$(BUILD)/suites $(BUILD)/golden:
	@mkdir -p $(@D) && ln -sfnr $(@F) $@
