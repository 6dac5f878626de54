// Runs an op's reference on host memory, a tile of outputs at a time.
#include "device/reference.h"

#include "ops/bounds.h"
#include <fenv.h>
#include <omp.h>

assay_status reference_bind(const assay_reference *reference, const call *call, char *const *origins, bound_call *bound,
                            assay_error *error) {
    assay_call *abi = &bound->abi;
    assay_plan plan = {.size = sizeof plan};
    call_bind(call, origins, bound);
    for (int i = 0; i < abi->output_count; i++)
        bound->views[abi->input_count + i].data = NULL;
    abi->data = reference->data;
    error->category = reference->prepare ? reference->prepare(abi, &plan, error) : ASSAY_OK;
    abi->plan = plan.data;
    return error->category == ASSAY_OK ? ASSAY_OK : error_at(error, "the reference");
}

bool tile_allocate(tile *tile, int64_t capacity) {
    *tile =
        (struct tile){.truth = {.size = sizeof tile->truth, .value = malloc((size_t)capacity * sizeof(assay_value))},
                      .capacity = capacity,
                      .figures = malloc(TILE_FIGURES * (size_t)capacity * sizeof(double))};
    return tile->truth.value && tile->figures;
}

void tile_free(tile *tile) {
    free(tile->truth.value);
    free(tile->figures);
}

int64_t reference_tile_length(const call *call, int operand, bool *parallel) {
    double bytes = 0, flops = 0;
    call_cost(call, &bytes, &flops);
    int64_t count = larger(tensor_count(&call->operands[operand]), 1);
    // Outputs that are long sums share their inputs within a tile. The others want a tile that stays in the cache.
    int64_t longest = flops > 64 * (double)count ? 65536 : 4096;
    // A sample should have many tiles, however much work each element is.
    if (call->op->sampled_from > 0 && flops > call->op->sampled_from)
        longest = (int64_t)fmin((double)longest, ceil((double)count * call->op->sampled_from / flops / 32));
    *parallel = count > 1 && fmax(flops, (double)count) > PARALLEL_ELEMENTS && omp_get_max_threads() > 1;
    int64_t length = smaller(longest, *parallel ? divide_up(count, 2 * (int64_t)omp_get_max_threads()) : count);
    return is_nibble(call->operands[operand].dtype) ? length + length % 2 : length; // each tile has whole bytes
}

void reference_evaluate(const assay_reference *reference, const call *call, const assay_call *abi, int operand,
                        int64_t first, int64_t count, tile *tile) {
    assay_truth *truth = &tile->truth;
    truth->output = operand - abi->input_count;
    truth->first = first;
    truth->count = count;
    assay_bound bound = bound_of_output(call->op, truth->output);
    if (bound.limit && assay_is_float(call->operands[operand].dtype)) {
        memset(tile->figures, 0, (size_t)((3 + bound.figure_count) * count) * sizeof(double));
        for (int i = 0; i < bound.figure_count; i++)
            truth->figures[i] = tile->figures + (3 + i) * count;
        truth->residual = tile->figures;
        truth->scale = tile->figures + count;
        truth->terms = tile->figures + 2 * count;
    }
    // What a user's reference does to the rounding mode must not reach the judge.
    fenv_t ours;
    bool is_users = !op_is_built_in(call->op);
    if (is_users)
        fegetenv(&ours);
    reference->evaluate(abi, truth);
    if (is_users)
        fesetenv(&ours);
}

assay_status reference_compute(const assay_reference *reference, const call *call, const assay_call *abi, int operand,
                               const DLTensor *out, assay_error *error) {
    bool parallel = false, failed = false;
    int64_t count = assay_element_count(out), length = reference_tile_length(call, operand, &parallel);
#pragma omp parallel if (parallel) reduction(|| : failed)
    {
        tile tile;
        failed = !tile_allocate(&tile, length);
        tile.truth.values_only = true;
#pragma omp for schedule(dynamic)
        for (int64_t first = 0; first < count; first += length) {
            if (failed)
                continue;
            reference_evaluate(reference, call, abi, operand, first, smaller(length, count - first), &tile);
            assay_write(out, first, tile.truth.count, tile.truth.value);
        }
        tile_free(&tile);
    }
    return failed ? out_of_memory(error) : ASSAY_OK;
}

assay_status reference_run(const assay_reference *reference, const call *call, char *const *origins,
                           assay_error *error) {
    bound_call bound, placed;
    call_bind(call, origins, &placed);
    TRY(reference_bind(reference, call, origins, &bound, error));
    assay_status status = ASSAY_OK;
    EACH_OUTPUT(call, i)
        if (status == ASSAY_OK)
            status = reference_compute(reference, call, &bound.abi, i, &placed.views[i], error);
    if (reference->release)
        reference->release(&bound.abi);
    return status;
}
