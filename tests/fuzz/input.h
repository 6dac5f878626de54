// Gives a fuzzer's input a path, for the readers that take one.
#ifndef TESTS_FUZZ_INPUT_H
#define TESTS_FUZZ_INPUT_H

#include "core/names.h"
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// The caller closes `*file`.
static inline phrase path_of_input(const uint8_t *data, size_t size, int *file) {
    *file = memfd_create("input", 0);
    if (*file < 0 || write(*file, data, size) != (ssize_t)size)
        abort();
    return phrase_of("/proc/self/fd/%d", *file);
}

#endif
