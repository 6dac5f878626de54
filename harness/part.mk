# The harness: build/assay and libassay, with links to the suites and golden files that the library looks for beside itself.

HARNESS_MODULES := libxml-2.0 jansson hwloc
HARNESS_FLAGS := -Iharness $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(HARNESS_MODULES) 2>/dev/null))
HARNESS_LIBS = -fopenmp $(shell pkg-config --libs $(HARNESS_MODULES)) -pthread -ldl -lm
COMMAND_SOURCES := $(wildcard harness/qualify/*.c harness/cli/*.c)
# All the rest, for the unit tests and fuzzers to link with.
LIBRARY_SOURCES := $(filter-out $(COMMAND_SOURCES),$(wildcard harness/*/*.c))
LIBASSAY := libassay.so.0
HARNESS := $(BUILD)/assay $(BUILD)/suites $(BUILD)/golden

$(BUILD)/objects/harness/%.o: PART_FLAGS = $(HARNESS_FLAGS)

# A qualification names the commit that made it. The stamp is new whenever that changes.
COMMIT := $(if $(wildcard .git),$(shell git describe --always --abbrev=12 --dirty --exclude='*' 2>/dev/null))
COMMIT_STAMP := $(BUILD)/objects/commit/is-$(COMMIT)
$(COMMIT_STAMP):
	@rm -rf $(@D) && mkdir -p $(@D) && touch $@
$(call objects,harness/qualify/identity.c): $(COMMIT_STAMP)
$(call objects,harness/qualify/identity.c): PART_FLAGS = $(HARNESS_FLAGS) -DASSAY_COMMIT='"$(COMMIT)"'

$(BUILD)/$(LIBASSAY): $(call objects,$(LIBRARY_SOURCES) $(COMMAND_SOURCES))
	$(CC) -shared -Wl,-soname,$(@F) $(LINK_FLAGS) -o $@ $^ $(HARNESS_LIBS)

# An RPATH, unlike a RUNPATH, goes before LD_LIBRARY_PATH, where another assay's library would bring its own plugins.
$(BUILD)/assay: $(call objects,harness/main.c) $(BUILD)/$(LIBASSAY)
	$(CC) $(LINK_FLAGS) -o $@ $^ -Wl,--disable-new-dtags,-rpath,'$$ORIGIN'

$(BUILD)/suites $(BUILD)/golden:
	@mkdir -p $(@D) && ln -sfnr $(@F) $@
