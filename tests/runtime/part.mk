# make check-runtime [DEVICE=...]   runs the tests of libassay's public interface, and its example programs, on a device
# make check-threads                the same on the host, under ThreadSanitizer

RUNTIME_TESTS := $(BUILD)/tests/runtime
RUNTIME_EXAMPLES := $(patsubst examples/runtime/%.c,$(BUILD)/examples/%,$(wildcard examples/runtime/*.c))
TEST_PARTS += $(RUNTIME_TESTS)

# The recipe of a program that calls libassay, in a folder just below the build's.
link_program = @mkdir -p $(@D) && echo link $@ && \
	$(CC) $(LINK_FLAGS) -o $@ $^ -pthread -lm -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/..'

$(RUNTIME_TESTS): $(call objects,$(wildcard tests/runtime/*.c)) $(BUILD)/$(LIBASSAY)
	$(link_program)
$(RUNTIME_EXAMPLES): $(BUILD)/examples/%: $(BUILD)/objects/examples/runtime/%.o $(BUILD)/$(LIBASSAY)
	$(link_program)

.PHONY: check-runtime check-threads
.SECONDEXPANSION:
check-runtime: $(RUNTIME_TESTS) $(RUNTIME_EXAMPLES) $$(call parts,$$(WANTED_KINDS))
	for program in $(RUNTIME_TESTS) $(RUNTIME_EXAMPLES); do echo "== $$program" && $$program $(DEVICE) || exit; done

# The sanitizer cannot see how libgomp orders its threads, so a kernel gets one. It also cannot start where addresses
# are as random as newer kernels make them.
check-threads:
	+@OMP_NUM_THREADS=1 TSAN_OPTIONS=halt_on_error=1 $(shell setarch -R true 2>/dev/null && echo setarch -R) \
		$(MAKE) --no-print-directory check-runtime DEVICE=cpu BUILD=$(BUILD)/threads SANITIZE=thread CFLAGS='-Og -g1'
