// Spares the reference most of a very large matmul. A sample of tiles is compared. Where the result is whole numbers
// that the output holds exactly, Freivalds' test covers every element as well: for a random vector r, each row of
// out r must equal that of a (b r), modulo 2^64. A row that fails is compared in full, so a checksum raises no alarm.
#include "judge/checksum.h"

#include "cases/random.h"

static const double AFFORDABLE_FLOPS = 2e10;

bool has_checksums(const test_case *parsed) {
    assay_dtype out = parsed->call.operands[2].dtype;
    rule rule = rule_for(parsed, 2, &(assay_contract){0});
    return !assay_is_float(out) || (rule.half_term > 0 && !rule.large_terms &&
                                    (parsed->fill == ASSAY_FILL_PAIRED || assay_format_of(out)->digits >= 24));
}

// The sum of a row's elements, each as the nearest whole number and times its weight.
static uint64_t weigh_row(const DLTensor *tensor, int64_t row, const uint64_t *weights) {
    int64_t length = tensor->shape[tensor->ndim - 1];
    bool is_float = assay_is_float(assay_dtype_of(tensor));
    uint64_t sum = 0;
    assay_value values[1024] = {{0}};
    for (int64_t first = 0; first < length; first += ASSAY_COUNT(values)) {
        int64_t count = smaller(ASSAY_COUNT(values), length - first);
        assay_read(tensor, row * length + first, count, values);
        for (int64_t i = 0; i < count; i++) {
            int64_t whole = !is_float                       ? values[i].integer
                            : fabs(values[i].real) < 0x1p52 ? llrint(values[i].real)
                                                            : INT64_MAX;
            sum += (uint64_t)whole * weights[first + i];
        }
    }
    return sum;
}

// Which matrix of an operand a matrix of the output takes, as the batch axes broadcast.
static int64_t matrix_for(const DLTensor *operand, const DLTensor *out, int64_t batch) {
    int64_t matrix = 0, step = 1;
    for (int from_end = 3; from_end <= operand->ndim; from_end++) {
        int64_t extent = operand->shape[operand->ndim - from_end];
        matrix += batch % out->shape[out->ndim - from_end] % extent * step;
        batch /= out->shape[out->ndim - from_end];
        step *= extent;
    }
    return matrix;
}

static assay_status flag_bad_rows(const oracle *oracle, int64_t length, const entry *entry, bool *chosen,
                                  assay_error *error) {
    tensor shape;
    const DLTensor *a = oracle->bound.operands[0], *b = oracle->bound.operands[1],
                   out = oracle_dense_view(oracle, 2, entry->got, &shape);
    int64_t m = a->shape[a->ndim - 2], k = a->shape[a->ndim - 1], n = b->shape[b->ndim - 1];
    uint64_t *weights = calloc((size_t)(n + k), sizeof *weights),
             mask = shape.dtype == ASSAY_I32 ? UINT32_MAX : UINT64_MAX;
    if (!weights)
        return out_of_memory(error);
    for (int64_t j = 0; j < n; j++)
        weights[j] = random_words((random_key){0, 0}, (uint64_t)j, 0).v[0] | 1;
    for (int64_t batch = 0; batch < tensor_count(&shape) / (m * n); batch++) {
#pragma omp parallel for
        for (int64_t i = 0; i < k; i++)
            weights[n + i] = weigh_row(b, matrix_for(b, &out, batch) * k + i, weights);
#pragma omp parallel for
        for (int64_t row = batch * m; row < (batch + 1) * m; row++) {
            if (((weigh_row(&out, row, weights) - weigh_row(a, matrix_for(a, &out, batch) * m + row % m, weights + n)) &
                 mask) == 0)
                continue;
            for (int64_t tile = row * n / length; tile <= (row * n + n - 1) / length; tile++)
                __atomic_store_n(&chosen[tile], true, __ATOMIC_RELAXED);
        }
    }
    free(weights);
    return ASSAY_OK;
}

assay_status choose_tiles(const oracle *oracle, int64_t length, entry *entries, int count, bool **chosen,
                          assay_error *error) {
    const call *call = &oracle->call;
    double bytes = 0, flops = 0;
    call_cost(call, &bytes, &flops);
    if (flops <= AFFORDABLE_FLOPS || oracle->golden || strcmp(call->op->name, "matmul") != 0 ||
        call->operands[0].rank < 2 || call->operands[1].rank < 2)
        return ASSAY_OK;
    int64_t tiles = divide_up(tensor_count(&call->operands[2]), length);
    *chosen = malloc((size_t)tiles * sizeof **chosen);
    if (!*chosen)
        return out_of_memory(error);
    for (int64_t tile = 0; tile < tiles; tile++)
        (*chosen)[tile] =
            tile == 0 || tile == tiles - 1 ||
            (double)random_words((random_key){oracle->parsed->fill, 0}, (uint64_t)tile, 0).v[0] * 0x1p-64 <
                AFFORDABLE_FLOPS / flops;
    for (int i = 0; i < count; i++) {
        entries[i].sampled = true;
        if (entries[i].got && has_checksums(oracle->parsed))
            TRY(flag_bad_rows(oracle, length, &entries[i], *chosen, error));
    }
    return ASSAY_OK;
}
