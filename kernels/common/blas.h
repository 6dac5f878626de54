// A matmul's operands as the BLAS interface names them. They are passed where they lie, so not every layout will do.
#ifndef KERNELS_BLAS_H
#define KERNELS_BLAS_H

#include "common/geometry.h"
#include <limits.h>

enum { AS_IT_IS = 111, TRANSPOSED = 112 };

typedef struct blas_matrix {
    bool row_major;
    int leading; // 0 if BLAS cannot express the layout
} blas_matrix;

// The leading dimension of `lines` lines of `length` adjacent elements, or 0. A stride that is never taken is ignored.
static inline int leading_dimension(int64_t lines, int64_t line_stride, int64_t length, int64_t stride) {
    if (lines <= 1 || length == 0)
        line_stride = length > 1 ? length : 1;
    bool adjacent = stride == 1 || length <= 1 || lines == 0;
    return adjacent && line_stride >= length && line_stride <= INT_MAX ? (int)line_stride : 0;
}

static inline blas_matrix blas_matrix_of(int64_t rows, int64_t columns, matrix_strides strides) {
    int leading = leading_dimension(rows, strides.row, columns, strides.column);
    if (leading)
        return (blas_matrix){true, leading};
    return (blas_matrix){false, leading_dimension(columns, strides.column, rows, strides.row)};
}

static inline assay_status blas_check_layout(const char *name, int64_t rows, int64_t columns, matrix_strides strides,
                                             assay_error *error) {
    if (rows > INT_MAX || columns > INT_MAX)
        return assay_fail(error, ASSAY_UNSUPPORTED, "BLAS takes extents below 2^31, and %s has a larger one", name);
    if (!blas_matrix_of(rows, columns, strides).leading)
        return assay_fail(
            error, ASSAY_UNSUPPORTED,
            "BLAS needs one stride of %s to be 1, and the other to pass a whole row or column and be below 2^31", name);
    return ASSAY_OK;
}

static inline assay_status blas_supports(const assay_call *call, assay_error *error) {
    if (assay_element_count(call->outputs[0]) == 0)
        return ASSAY_OK;
    matmul_geometry shape = matmul_geometry_of(call);
    assay_status status = blas_check_layout("a", shape.m, shape.k, shape.a, error);
    if (status == ASSAY_OK)
        status = blas_check_layout("b", shape.k, shape.n, shape.b, error);
    return status == ASSAY_OK ? blas_check_layout("out", shape.m, shape.n, shape.out, error) : status;
}

static inline void *blas_matrix_at(const DLTensor *tensor, const loop_nest *batch, int operand, int64_t visit) {
    return (char *)tensor->data + nest_offset(batch, operand, visit) * assay_element_bytes(tensor);
}

#endif
