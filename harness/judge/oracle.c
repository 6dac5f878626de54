// The reference of an op, bound to one draw of a case's inputs.
#include "judge/oracle.h"

static assay_status start(oracle *oracle, const assay_reference *reference, assay_error *error) {
    TRY(reference_bind(reference, &oracle->call, oracle->origins, &oracle->bound, error));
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
        flushed->origins[i] = malloc((size_t)tensor_dense_bytes(copy) + 1);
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

int64_t oracle_tile_length(const oracle *oracle, int operand, bool *parallel) {
    return reference_tile_length(&oracle->call, operand, parallel);
}

void oracle_evaluate(const oracle *oracle, int operand, int64_t first, int64_t count, tile *tile) {
    reference_evaluate(oracle->reference, &oracle->call, &oracle->bound.abi, operand, first, count, tile);
}

bool oracle_allows(const oracle *oracle, int operand, int64_t element, assay_value got) {
    const assay_call *abi = &oracle->bound.abi;
    return oracle->reference->allows && oracle->reference->allows(abi, operand - abi->input_count, element, got);
}

assay_status oracle_compute(const oracle *oracle, int operand, const DLTensor *out, assay_error *error) {
    return reference_compute(oracle->reference, &oracle->call, &oracle->bound.abi, operand, out, error);
}
