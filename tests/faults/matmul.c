// matmul.
#include "host.h"

#include <stdlib.h>

typedef struct product {
    fault planted;
    matmul_geometry shape;
    view out, a, b;
    bool round_sizes;           // M, N and K are multiples of 8
    assay_value *row, *columns; // one of a and all of b, widened
} product;

static assay_value integer_dot(const product *product, const assay_value *column) {
    const matmul_geometry *shape = &product->shape;
    uint64_t sum = 0;
    double real_sum = 0;
    for (int64_t k = 0; k < shape->k; k++) {
        int64_t left = product->row[k].integer, right = column[k].integer;
        sum += (uint64_t)left * (uint64_t)right;
        real_sum += (double)left * (double)right;
    }
    if (product->planted == MATMUL_THROUGH_DOUBLE && shape->m >= 16 && shape->n >= 16)
        sum = fabs(real_sum) < 0x1p63 ? (uint64_t)(int64_t)real_sum : (uint64_t)INT64_MIN;
    return wrapped(sum);
}

static assay_value real_dot(const product *product, const assay_value *column) {
    fault planted = product->planted;
    const matmul_geometry *shape = &product->shape;
    int64_t count = shape->k;
    if (planted == MATMUL_K_TAIL && shape->b.row == 1 && shape->n > 1 && count > 32)
        count -= count % 8;
    if (planted == MATMUL_SPLIT_TAIL && shape->m * shape->n <= 1024 && count > 2048)
        count -= count % 4;
    bool tf32 = planted == MATMUL_TF32 && product->round_sizes && smaller(smaller(shape->m, shape->n), count) >= 64;
    double sum = 0;
    for (int64_t k = 0; k < count; k++) {
        double left = product->row[k].real, right = column[k].real;
        if (planted == MATMUL_SKIPS_ZEROS && left == 0)
            continue;
        sum += tf32 ? with_digits(left, 11) * with_digits(right, 11) : left * right;
        if (planted == MATMUL_HALF_PARTIALS && k % 512 == 511)
            sum = assay_round(ASSAY_F16, sum);
        if (planted == MATMUL_SINGLE_VECTOR && shape->n == 1)
            sum = (float)sum;
    }
    return real(planted == MATMUL_NARROW_OUT ? assay_round(ASSAY_BF16, sum) : sum);
}

static void multiply(const product *product, int64_t out, int64_t a, int64_t b) {
    fault planted = product->planted;
    const matmul_geometry *shape = &product->shape;
    if (planted == MATMUL_EDGE_LOAD && shape->m > 64 && shape->k > 0)
        touch(product->a, a + ((shape->m - 1) | 3) * shape->a.row);
    for (int64_t n = 0; n < shape->n; n++)
        assay_load(product->b.dtype, product->b.data, b + n * shape->b.column, shape->b.row, shape->k,
                   product->columns + n * shape->k);
    for (int64_t m = 0; m < shape->m; m++) {
        assay_load(product->a.dtype, product->a.data, a + m * shape->a.row, shape->a.column, shape->k, product->row);
        if (planted == MATMUL_EDGE_STORE && shape->n > 16 && shape->n % 2 && shape->out.column == 1)
            put(product->out, out + m * shape->out.row + shape->n, real(0));
        for (int64_t n = 0; n < shape->n; n++) {
            int64_t to = out + m * shape->out.row + n * shape->out.column;
            assay_value value =
                (assay_is_float(product->a.dtype) ? real_dot : integer_dot)(product, product->columns + n * shape->k);
            if (planted == MATMUL_BETA_ZERO && shape->n > 16 && n >= shape->n / 8 * 8)
                value.real += 0 * get(product->out, to).real;
            put(product->out, to, value);
        }
    }
}

static void misplan(const assay_call *call, product *product) {
    fault planted = product->planted;
    matmul_geometry *shape = &product->shape;
    if (planted == MATMUL_OUT_PITCH && shape->m >= 32 && shape->n >= 32 && shape->out.column == 1)
        shape->out.row = shape->n;
    if (planted == MATMUL_A_UNALIGNED && product->round_sizes && !misalignment(product->b, 0) &&
        !misalignment(product->out, 0))
        product->a.data -= misalignment(product->a, 0) * product->a.bytes;
    if (planted == MATMUL_CROSSED_BATCH && shape->batch.rank > 1 && shape->batch.stride[1][0] == 0)
        memset(shape->batch.stride[1], 0, sizeof shape->batch.stride[1]);
    if (planted == MATMUL_PITCH_PLAN)
        reuse_plan(call, (uint64_t)shape->a.column, &shape->a.row, sizeof shape->a.row);
    host_state *state = call->context;
    size_t b_bytes = (size_t)(assay_element_count(call->inputs[1]) * product->b.bytes);
    if (planted == MATMUL_PACKED_B && b_bytes <= sizeof state->plan && assay_is_contiguous(call->inputs[1])) {
        char packed[sizeof state->plan];
        memcpy(packed, product->b.data, b_bytes);
        reuse_plan(call, (uintptr_t)product->b.data, packed, b_bytes);
        product->b.data = state->plan;
    }
}

void run_matmul(const assay_call *call) {
    product product = {fault_of(call),
                       matmul_geometry_of(call),
                       view_of(call->outputs[0]),
                       view_of(call->inputs[0]),
                       view_of(call->inputs[1]),
                       false,
                       NULL,
                       NULL};
    const matmul_geometry *shape = &product.shape;
    if (assay_element_count(call->outputs[0]) == 0 || (product.planted == MATMUL_EMPTY_K && shape->k == 0))
        return;
    product.round_sizes = (shape->m | shape->n | shape->k) % 8 == 0;
    misplan(call, &product);
    product.row = calloc((size_t)((1 + shape->n) * shape->k + 1), sizeof *product.row);
    if (!product.row)
        abort();
    product.columns = product.row + shape->k;
    int64_t batches = nest_count(&shape->batch);
    for (int64_t i = 0; i < (product.planted == MATMUL_BATCH_LIMIT ? smaller(batches, GRID_LIMIT) : batches); i++) {
        int64_t b = nest_offset(&shape->batch, 2, i);
        multiply(&product, nest_offset(&shape->batch, 0, i), nest_offset(&shape->batch, 1, i),
                 product.planted == MATMUL_INT_BATCH ? (int32_t)b : b);
    }
    free(product.row);
}
