// quantize in one pass, for rows and blocks that are whole, aligned runs of 16 elements. A run gives one vector of
// codes. The smallest blocks have a kernel of their own. Else a team has a block, and its members keep their
// runs in registers while they agree on the scale.
//
// A block that is too large for that is taken in chunks, of which all but the last are read twice. A scale for a whole
// large tensor takes two launches on its rows: one finds the largest magnitude, and one gives the codes.
#include "quantize_run.h"
#include "view.h"

namespace {

constexpr int MOST_IN_ONE_LAUNCH = 1 << 14; // elements of a tensor with one scale

enum class stage { both, measure, encode };

struct run_plan : quantising {
    teams team;
    divisor across;      // the matrix, in blocks or in runs
    divisor runs_across; // of a block
    int count, chunks;   // of the launch's threads or blocks, and of a block of scales
    stage part;
    uint32_t *largest_of_tensor; // between the stages
};

// For blocks of one run, or of two side by side. A thread has a run from each of two rows, and in a block of two it
// finds the scale of one row while its neighbour finds the other's. What lies past the end repeats the last work.
template <class Bits> __global__ void __launch_bounds__(BLOCK) quantize_pairs_kernel(run_plan plan) {
    for (int first = blockIdx.x * BLOCK; first < plan.count; first += threads_in_grid()) {
        bool is_shared = plan.runs_across.value == 2, is_odd = threadIdx.x & 1;
        auto [pair, place] =
            divide(plan.across, smaller<int>(first + threadIdx.x, plan.count - 1 - (is_shared && !is_odd)));
        int upper = 2 * pair, lower = smaller(upper + 1, int(plan.x.rows) - 1);
        run<Bits> runs[] = {load_run<Bits>(plan.x, upper, place), load_run<Bits>(plan.x, lower, place)};
        uint32_t largest[] = {largest_in(runs[0]), largest_in(runs[1])};
        tensor_factor whole = plan.whole();
        float factors[2];
        if (is_shared) {
            uint32_t both = larger(is_odd ? largest[1] : largest[0], shuffle_xor(is_odd ? largest[0] : largest[1], 1));
            float own = settle_scale<Bits>(plan, both, whole, is_odd ? lower : upper, place / 2, true);
            float other = shuffle_xor(own, 1);
            factors[0] = is_odd ? other : own;
            factors[1] = is_odd ? own : other;
        } else {
            factors[0] = settle_scale<Bits>(plan, largest[0], whole, upper, place, true);
            factors[1] = settle_scale<Bits>(plan, largest[1], whole, lower, place, true);
        }
        store_codes(plan, upper, place, runs[0], factors[0]);
        store_codes(plan, lower, place, runs[1], factors[1]);
    }
}

// A member's runs of one block.
template <class Bits, int held> struct share {
    const run_plan &plan;
    int top, left; // the block's first row, and its first run in that row
    run<Bits> runs[held];

    // Calls `action(run, row, place in the row)` for those of a chunk that lie in the block and in the matrix.
    template <class Action> DEVICE void each(int chunk, Action action) {
        int bottom = smaller<int>(top + plan.out.block_rows.value, plan.x.rows), right = int(plan.x.columns) / RUN;
#pragma unroll
        for (int slot = 0; slot < held; slot++) {
            small_division at = divide(plan.runs_across, (chunk * held + slot) * plan.team.size() + plan.team.member());
            if (top + at.quotient < bottom && left + at.remainder < right)
                action(runs[slot], top + at.quotient, left + at.remainder);
        }
    }

    DEVICE void load(int chunk) {
        each(chunk, [&](run<Bits> &own, int row, int place) { own = load_run<Bits>(plan.x, row, place); });
    }

    // It leaves the last chunk loaded. A run that is not there keeps zeros, or values that have counted already.
    DEVICE uint32_t measure() {
        uint32_t largest = 0;
#pragma unroll 1
        for (int chunk = 0; chunk < plan.chunks; chunk++) {
            load(chunk);
#pragma unroll
            for (const run<Bits> &own : runs)
                largest = larger(largest, largest_in(own));
        }
        return plan.team.reduce(largest, [](uint32_t a, uint32_t b) { return larger(a, b); });
    }

    DEVICE void encode(float factor) {
#pragma unroll 1
        for (int chunk = plan.chunks - 1; chunk >= 0; chunk--) {
            each(chunk, [&](const run<Bits> &own, int row, int place) { store_codes(plan, row, place, own, factor); });
            if (chunk > 0)
                load(chunk - 1);
        }
    }
};

template <class Bits, int held> __global__ void LAUNCH_BOUNDS(BLOCK, 4) quantize_teams_kernel(run_plan plan) {
    for (int turn = blockIdx.x; turn < plan.count; turn += gridDim.x) {
        // The second launch goes backwards, to meet what the first has left in the cache.
        int number = plan.team.number(plan.part == stage::encode ? plan.count - 1 - turn : turn);
        auto [down, along] = divide(plan.across, number);
        share<Bits, held> own = {plan, down * int(plan.out.block_rows.value), along * int(plan.runs_across.value)};
        uint32_t largest = own.measure();
        bool leads = plan.team.member() == 0 && own.top < plan.x.rows;
        if (plan.part == stage::measure) {
            if (leads && largest > *plan.largest_of_tensor)
                atomicMax(plan.largest_of_tensor, largest);
            continue;
        }
        if (plan.part == stage::encode) {
            largest = *plan.largest_of_tensor;
            leads = leads && number == 0;
        }
        own.encode(settle_scale<Bits>(plan, largest, plan.whole(), down, along, leads));
    }
}

template <class Bits> void launch_runs(void *stream, run_plan plan) {
    constexpr int most_held = 8 / sizeof(Bits); // 32 registers
    const matrix &x = plan.x;
    plan.runs_across = divisor_of(plan.out.block_columns.value / RUN);
    int64_t runs = plan.out.block_rows.value * plan.runs_across.value;
    if (runs <= 2 && runs == plan.runs_across.value && x.columns % (runs * RUN) == 0 && plan.part == stage::both) {
        plan.across = divisor_of(x.columns / RUN);
        plan.count = static_cast<int>(divide_up(x.rows, 2) * plan.across.value);
        return launch(stream, quantize_pairs_kernel<Bits>, grid_of(divide_up(plan.count, BLOCK)), BLOCK, plan);
    }
    plan.team = teams_of(divide_up(runs, most_held));
    plan.chunks = static_cast<int>(divide_up(runs, most_held * plan.team.size()));
    plan.across = divisor_of(divide_up(x.columns, plan.out.block_columns.value));
    plan.count = static_cast<int>(
        divide_up(divide_up(x.rows, plan.out.block_rows.value) * plan.across.value, plan.team.in_block()));
    launch(stream, quantize_teams_kernel<Bits, most_held>, grid_of(plan.count), BLOCK, plan);
}

} // namespace

bool quantize_runs(const assay_call *call, const quantising &given) {
    const matrix &x = given.x, &codes = given.out.codes;
    if (x.rows * x.columns == 0 || !has_aligned_runs(x, RUN) || !has_aligned_runs(codes, RUN) ||
        given.out.block_columns.value % RUN != 0 || !is_small(given.out.scales) ||
        !(ASSAY_ONLY(codes.dtype) & CODES_OF_RUNS))
        return false;
    run_plan plan = {given};
    auto *launch_stage = x.dtype == ASSAY_F32 ? launch_runs<uint32_t> : launch_runs<uint16_t>;
    if (assay_element_count(call->outputs[1]) == 1 && x.rows * x.columns > MOST_IN_ONE_LAUNCH) {
        fill_view(call->stream, view{static_cast<char *>(call->workspace), ASSAY_I32}, 0);
        plan.largest_of_tensor = static_cast<uint32_t *>(call->workspace);
        plan.out.block_rows = divisor_of(1);
        plan.part = stage::measure;
        launch_stage(call->stream, plan);
        plan.part = stage::encode;
    }
    launch_stage(call->stream, plan);
    return true;
}
