// Multiply-adds on registers, to measure the ceiling of the arithmetic units. f16 and bf16 are computed in f32 here.
#include "ops.h"
#include "team.h"

namespace {

// Independent chains hide the latency, and a long loop body the loop's own instructions.
constexpr int CHAINS = 8, LINKS = 64;

template <class Real> __global__ void __launch_bounds__(BLOCK) burn_kernel(int rounds, Real factor, Real *sink) {
    Real chains[CHAINS], total = 0;
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
        chains[chain] = threadIdx.x + chain;
#pragma unroll 1
    for (int round = 0; round < rounds; round++)
#pragma unroll
        for (int i = 0; i < LINKS * CHAINS; i++)
            chains[i % CHAINS] = multiply_add(chains[i % CHAINS], factor, Real{1});
#pragma unroll
    for (Real chain : chains)
        total += chain;
    // Never true, but the compiler cannot know.
    if (total < 0)
        *sink = total;
}

template <class Real> double launch_burn(const assay_call *call, int rounds) {
    int64_t threads = 4 * resident_threads(call);
    launch(call->stream, burn_kernel<Real>, grid_of(threads / BLOCK), BLOCK, rounds, static_cast<Real>(0.999),
           static_cast<Real *>(call->workspace));
    return 2.0 * CHAINS * LINKS * rounds * static_cast<double>(threads);
}

} // namespace

assay_status burn(const assay_call *call, double *flops, assay_error *error) {
    if (!(ASSAY_ONLY(call->dtype) & ASSAY_FLOATS))
        return assay_fail(error, ASSAY_UNSUPPORTED, "no arithmetic ceiling for %s", assay_format_of(call->dtype)->name);
    *flops = call->dtype == ASSAY_F64 ? launch_burn<double>(call, 48) : launch_burn<float>(call, 192);
    return launch_status(call, error);
}
