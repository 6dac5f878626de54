// Golden files: a case with its inputs and its expected outputs, in the safetensors format.
#ifndef CASES_GOLDEN_H
#define CASES_GOLDEN_H

#include "cases/case.h"

typedef struct golden {
    test_case parsed;
    tensor tensors[MAX_OPERANDS]; // dense, by operand; an output may be f64 where the call's is not
    void *data[MAX_OPERANDS];
    uint64_t hash; // of the data
} golden;

// The golden file needs golden_free after a failure too.
assay_status golden_read(const op_set *ops, const char *path, golden *golden, assay_error *error);
void golden_free(golden *golden);

// A dense tensor in host memory.
typedef struct named_tensor {
    phrase name;
    tensor tensor;
    const void *data;
} named_tensor;

assay_status golden_write(const char *path, const char *line, const char *source, const named_tensor *tensors,
                          int count, assay_error *error);

#endif
