# The OpenBLAS backend. It needs only the shared library; OPENBLAS=FILE names one that the compiler does not find.

OPENBLAS ?= $(wildcard $(shell $(CC) -print-file-name=libopenblas.so.0 2>/dev/null))

ifneq ($(OPENBLAS),)
VENDOR_cpu += $(PLUGINS)/vendor/cpu-openblas.so
$(PLUGINS)/vendor/cpu-openblas.so: $(call objects,kernels/cpu/openblas/openblas.c)
	$(link_plugin) $(OPENBLAS) -Wl,-rpath,$(abspath $(dir $(OPENBLAS)))
else
VENDOR_cpu += $(PLUGINS)/vendor/cpu-openblas.absent
$(PLUGINS)/vendor/cpu-openblas.absent: WHY = libopenblas.so.0 was not found: install libopenblas0, or name the file with OPENBLAS=
endif
