// quantize, for any layout and block, in two launches: a team finds each block's scale, and then a thread gives two
// codes. quantize_runs.cu has the usual calls.
#include "ops.h"
#include "quantize.h"

namespace {

__global__ void __launch_bounds__(BLOCK) scale_kernel(quantising plan, teams team, divisor across) {
    const matrix &scales = plan.out.scales;
    int64_t count = scales.rows * scales.columns;
    for (int64_t block = blockIdx.x; block * team.in_block() < count; block += gridDim.x) {
        division place = across.divide(team.number(block));
        int64_t top = place.quotient * plan.out.block_rows.value, left = place.remainder * plan.out.block_columns.value;
        int64_t height = smaller(plan.out.block_rows.value, plan.x.rows - top),
                width = smaller(plan.out.block_columns.value, plan.x.columns - left);
        float largest = 0;
        for (int64_t i = team.member(); i < height * width; i += team.size())
            largest = larger(largest, fabsf(plan.x.at(top + i / width, left + i % width)));
        largest = team.reduce(largest, [](float a, float b) { return larger(a, b); });
        if (team.number(block) < count && team.member() == 0)
            scales.set(place.quotient, place.remainder, plan.scale_for(largest, plan.whole()));
    }
}

__global__ void __launch_bounds__(BLOCK) code_kernel(quantising plan, divisor columns) {
    const quantised &out = plan.out;
    int64_t count = plan.x.rows * plan.x.columns;
    for (int64_t first = 2 * thread_in_grid(); first < count; first += 2 * threads_in_grid())
        for (int64_t i = first; i < smaller(first + 2, count); i++) {
            division at = columns.divide(i);
            float scale = out.scales.at(out.block_rows.divide(at.quotient).quotient,
                                        out.block_columns.divide(at.remainder).quotient) *
                          plan.whole().value;
            float code =
                scale > 0 ? fmaxf(-plan.highest, fminf(plan.x.at(at.quotient, at.remainder) / scale, plan.highest)) : 0;
            out.codes.set(at.quotient, at.remainder, plan.has_whole_codes ? rintf(code) : code);
        }
}

quantising plan_of(const assay_call *call) {
    quantised out = quantised_of(call, "block", call->outputs[0], call->outputs[1], nullptr);
    matrix x = matrix_of(call->inputs[0]);
    const assay_format *codes = assay_format_of(out.codes.dtype), *scales = assay_format_of(out.scales.dtype);
    const char *rule = assay_text_of(call, "rounding");
    return {out,
            x,
            call->inputs[1] ? static_cast<const float *>(call->inputs[1]->data) : nullptr,
            strcmp(rule, "up") == 0      ? rounding::up
            : strcmp(rule, "floor") == 0 ? rounding::floor
                                         : rounding::nearest,
            static_cast<float>(assay_real_of(call, "eps")),
            static_cast<float>(codes->highest),
            static_cast<float>(scales->highest),
            1 / codes->highest,
            ldexp(1.0, -ilogb(codes->highest)),
            ldexp(1.0, 1 - scales->digits),
            ldexp(1.0, scales->min_exponent),
            codes->digits == 0};
}

} // namespace

assay_status prepare_quantize(const assay_call *call, assay_plan *plan, assay_error *) {
    if (assay_element_count(call->outputs[1]) == 1)
        plan->workspace_bytes = sizeof(uint32_t);
    return ASSAY_OK;
}

assay_status run_quantize(const assay_call *call, assay_error *error) {
    quantising plan = plan_of(call);
    if (quantize_runs(call, plan))
        return launch_status(call, error);
    const quantised &out = plan.out;
    teams team = teams_of(divide_up(out.block_rows.value * out.block_columns.value, 8));
    launch(call->stream, scale_kernel, grid_of(divide_up(assay_element_count(call->outputs[1]), team.in_block())),
           BLOCK, plan, team, divisor_of(out.scales.columns));
    launch(call->stream, code_kernel, grid_of(divide_up(plan.x.rows * plan.x.columns, 2 * BLOCK)), BLOCK, plan,
           divisor_of(plan.x.columns));
    return launch_status(call, error);
}
