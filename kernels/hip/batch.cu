// A batch of small elementwise ops as one launch. The steps are kernel parameters, so nothing is copied first. A row of
// the grid takes one chain, and a thread takes the same element of each of its steps, so it sees its own results.
#include "nest.h"
#include "operations.h"
#include "ops.h"

namespace {

struct device_step {
    void *out;
    const void *inputs[2];
    double alpha, beta;
    uint32_t count, period[2];
    uint8_t operation, dtype;
};

struct device_batch {
    uint8_t chain_start[ASSAY_MAX_STEPS + 1];
    device_step steps[ASSAY_MAX_STEPS];
};
static_assert(sizeof(device_batch) <= 4000, "a launch takes 4 KiB of parameters, some of them hidden on AMD");

template <class Format> DEVICE void run_step(const device_step &step, uint32_t element) {
    using bits = typename Format::bits;
    using wide = typename Format::wide;
    if (step.dtype != Format::dtype)
        return;
    lanes<wide, 1> values[2];
#pragma unroll
    for (int i = 0; i < 2; i++)
        values[i].of[0] = Format::widen(
            static_cast<const bits *>(step.inputs[i])[element < step.period[i] ? element : element % step.period[i]]);
    operate(static_cast<assay_operation>(step.operation), values[0], values[1], static_cast<wide>(step.alpha),
            static_cast<wide>(step.beta));
    static_cast<bits *>(step.out)[element] = Format::narrow(values[0].of[0]);
}

template <class... Formats> __global__ void __launch_bounds__(BLOCK) batch_kernel(const device_batch batch) {
    uint32_t element = blockIdx.x * BLOCK + threadIdx.x;
    for (int at = batch.chain_start[blockIdx.y]; at < batch.chain_start[blockIdx.y + 1]; at++)
        if (element < batch.steps[at].count)
            (run_step<Formats>(batch.steps[at], element), ...);
}

} // namespace

assay_status run_batch(const assay_call *call, const assay_step *steps, int count, assay_error *error) {
    device_batch batch = {};
    int chains = 0, longest = 1;
    for (int at = 0; at < count; at++) {
        const assay_step &step = steps[at];
        chains += !step.follows;
        batch.chain_start[chains] = at + 1;
        batch.steps[at] = {step.out,
                           {step.inputs[0], step.inputs[1]},
                           step.alpha,
                           step.beta,
                           static_cast<uint32_t>(step.count),
                           {static_cast<uint32_t>(step.period[0]), static_cast<uint32_t>(step.period[1])},
                           static_cast<uint8_t>(step.operation),
                           static_cast<uint8_t>(step.dtype)};
        longest = std::max(longest, step.count);
    }
    launch(call->stream, batch_kernel<f32, f16, bf16, f64, i32, i64>, dim3(divide_up(longest, BLOCK), chains), BLOCK,
           batch);
    return launch_status(call, error);
}
