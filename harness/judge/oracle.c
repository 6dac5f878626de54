// The reference of an op, bound to one draw of a case's inputs.
#include "judge/oracle.h"

#include <omp.h>

static assay_status start(oracle *oracle, const assay_reference *reference, assay_error *error) {
    assay_call *abi = &oracle->bound.abi;
    assay_plan plan = {.size = sizeof plan};
    call_bind(&oracle->call, oracle->origins, &oracle->bound);
    for (int i = 0; i < abi->output_count; i++)
        oracle->bound.views[abi->input_count + i].data = NULL;
    abi->data = reference->data;
    error->category = reference->prepare ? reference->prepare(abi, &plan, error) : ASSAY_OK;
    if (error->category != ASSAY_OK)
        return error_at(error, "the reference");
    abi->plan = plan.data;
    oracle->reference = reference;
    return ASSAY_OK;
}

assay_status oracle_open(oracle *oracle, const assay_reference *reference, const test_case *parsed,
                         const golden *golden, char *const *origins, assay_error *error) {
    *oracle = (struct oracle){.parsed = parsed, .golden = golden, .call = parsed->call};
    memcpy(oracle->origins, origins, sizeof oracle->origins);
    return start(oracle, reference, error);
}

assay_status oracle_open_flushed(oracle *flushed, const oracle *original, assay_error *error) {
    *flushed = (oracle){.parsed = original->parsed, .call = original->call, .owns_inputs = true};
    for (int i = 0; i < original->bound.abi.input_count; i++) {
        tensor *copy = &flushed->call.operands[i];
        if (!copy->present)
            continue;
        *copy = tensor_dense(copy);
        copy->storage = i;
        flushed->origins[i] = malloc((size_t)(tensor_count(copy) * tensor_element_bytes(copy)) + 1);
        if (!flushed->origins[i])
            return out_of_memory(error);
        DLTensor view = tensor_view(copy, flushed->origins[i]);
        double normal = ldexp(1, assay_format_of(copy->dtype)->min_exponent);
        assay_value values[1024] = {{0}};
        for (int64_t first = 0, total = tensor_count(copy); first < total; first += ASSAY_COUNT(values)) {
            int64_t count = smaller(ASSAY_COUNT(values), total - first);
            assay_read(original->bound.operands[i], first, count, values);
            for (int64_t j = 0; j < count && assay_is_float(copy->dtype); j++)
                values[j].real *= fabs(values[j].real) < normal ? 0 : 1;
            assay_write(&view, first, count, values);
        }
    }
    return start(flushed, original->reference, error);
}

bool oracle_open_shortened(oracle *shortened, const oracle *original, int64_t count) {
    *shortened = (oracle){.parsed = original->parsed, .call = original->call};
    memcpy(shortened->origins, original->origins, sizeof shortened->origins);
    const assay_op *op = original->call.op;
    for (int i = 0; i < original->bound.abi.input_count; i++) {
        tensor *input = &shortened->call.operands[i];
        int axes = input->present && op->row_axes ? op->row_axes(&original->bound.abi, i) : -1;
        if (axes <= 0 && i > 0)
            continue;
        int axis = axes > 0 ? 31 - __builtin_clz((unsigned)axes) : 0;
        if (axes <= 0 || input->shape[axis] < llabs(count))
            return false;
        input->shape[axis] -= llabs(count);
        input->start += larger(-count, 0) * input->strides[axis] * tensor_element_bytes(input);
    }
    assay_error unused = NO_ERROR;
    return call_validate(&shortened->call, &unused) == ASSAY_OK &&
           start(shortened, original->reference, &unused) == ASSAY_OK;
}

void oracle_close(oracle *oracle) {
    if (oracle->reference && oracle->reference->release)
        oracle->reference->release(&oracle->bound.abi);
    for (int i = 0; oracle->owns_inputs && i < MAX_OPERANDS; i++)
        free(oracle->origins[i]);
    oracle->reference = NULL;
    oracle->owns_inputs = false;
}

DLTensor oracle_dense_view(const oracle *oracle, int operand, const void *data, tensor *shape) {
    *shape = tensor_dense(&oracle->call.operands[operand]);
    return tensor_view(shape, (void *)data);
}

bool tile_allocate(tile *tile, int64_t capacity) {
    *tile =
        (struct tile){.truth = {.size = sizeof tile->truth, .value = malloc((size_t)capacity * sizeof(assay_value))},
                      .capacity = capacity,
                      .figures = malloc(3 * (size_t)capacity * sizeof(double))};
    return tile->truth.value && tile->figures;
}

void tile_free(tile *tile) {
    free(tile->truth.value);
    free(tile->figures);
}

int64_t oracle_tile_length(const oracle *oracle, int operand, bool *parallel) {
    double bytes = 0, flops = 0;
    call_cost(&oracle->call, &bytes, &flops);
    int64_t count = larger(tensor_count(&oracle->call.operands[operand]), 1);
    // Outputs that are long sums share their inputs within a tile. The others want a tile that stays in the cache.
    int64_t longest = flops > 64 * (double)count ? 65536 : 4096;
    *parallel = count > 1 && fmax(flops, (double)count) > PARALLEL_ELEMENTS && omp_get_max_threads() > 1;
    return smaller(longest, *parallel ? divide_up(count, 2 * (int64_t)omp_get_max_threads()) : count);
}

void oracle_evaluate(const oracle *oracle, int operand, int64_t first, int64_t count, tile *tile) {
    assay_truth *truth = &tile->truth;
    truth->output = operand - oracle->bound.abi.input_count;
    truth->first = first;
    truth->count = count;
    if (oracle->call.op->accuracy != ASSAY_EXACT && assay_is_float(oracle->call.operands[operand].dtype)) {
        memset(tile->figures, 0, 3 * (size_t)count * sizeof(double));
        truth->residual = tile->figures;
        truth->scale = tile->figures + count;
        truth->terms = tile->figures + 2 * count;
    }
    oracle->reference->evaluate(&oracle->bound.abi, truth);
}

bool oracle_allows(const oracle *oracle, int operand, int64_t element, assay_value got) {
    const assay_call *abi = &oracle->bound.abi;
    return oracle->reference->allows && oracle->reference->allows(abi, operand - abi->input_count, element, got);
}

assay_status oracle_compute(const oracle *oracle, int operand, const DLTensor *out, assay_error *error) {
    bool parallel = false, failed = false;
    int64_t count = assay_element_count(out), length = oracle_tile_length(oracle, operand, &parallel);
#pragma omp parallel if (parallel) reduction(|| : failed)
    {
        tile tile;
        failed = !tile_allocate(&tile, length);
#pragma omp for schedule(dynamic)
        for (int64_t first = 0; first < count; first += length) {
            if (failed)
                continue;
            oracle_evaluate(oracle, operand, first, smaller(length, count - first), &tile);
            assay_write(out, first, tile.truth.count, tile.truth.value);
        }
        tile_free(&tile);
    }
    return failed ? out_of_memory(error) : ASSAY_OK;
}
