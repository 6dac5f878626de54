// quantize in one pass, for rows and blocks that are whole, aligned runs of 16 elements. A team has a block, and its
// members keep their runs in registers while they agree on the scale. A run gives one vector of codes.
//
// A block of over 16,384 elements is taken in chunks, of which all but the last are read twice. A scale for a whole
// large tensor takes two launches on its rows: one finds the largest magnitude, and one gives the codes.
#include "pack.h"
#include "quantize.h"
#include "view.h"

#include <float.h>

namespace {

constexpr int RUN = 16, MOST_HELD = 4;

enum class stage { both, measure, encode };

struct run_plan : quantising {
    teams team;
    divisor blocks_across, runs_across; // of the matrix, and of a block
    int64_t blocks, chunks;
    stage part;
    uint32_t *largest_of_tensor; // between the stages
};

// Magnitudes order as their bits do, with NaN on top. These are shifted to the top of a word.
template <class Bits> DEVICE uint32_t largest_in(const pack<Bits, RUN> &run, uint32_t largest) {
#pragma unroll
    for (uint32_t word : run.words)
        largest = larger(largest, sizeof(Bits) == 2 ? larger(word << 1, word << 17) : word << 1);
    return largest;
}

// Rounds the scale to its dtype, and stores it if `is_wanted`.
DEVICE float settle_scale(const matrix &scales, int64_t offset, float scale, bool is_wanted) {
    auto settle = [&](auto format) {
        using Format = decltype(format);
        typename Format::bits bits = Format::narrow(scale);
        if (is_wanted)
            store_bits<Format>(scales.data, offset, bits);
        return Format::widen(bits);
    };
    return scales.dtype == ASSAY_F32    ? settle(f32{})
           : scales.dtype == ASSAY_E8M0 ? settle(e8m0{})
           : scales.dtype == ASSAY_E4M3 ? settle(e4m3{})
                                        : with_float_of_size<uint16_t>(scales.dtype, settle);
}

// `offset` counts runs.
DEVICE void store_codes(const matrix &codes, int64_t offset, const lanes<float, RUN> &values) {
    if (codes.dtype == ASSAY_E2M1) {
        pack<uint8_t, RUN / 2> nibbles = {};
#pragma unroll
        for (int i = 0; i < RUN; i++)
            nibbles.words[i / 8] |= uint32_t{e2m1::narrow(values.of[i])} << i % 8 * 4;
        aligned_as<pack<uint8_t, RUN / 2>>(codes.data)[offset] = nibbles;
        return;
    }
    pack<uint8_t> bytes = {};
    if (codes.dtype == ASSAY_I8) {
        // Adding this rounds to a whole number, and leaves that in the low bits.
        constexpr float ROUNDER = 0x1.8p23F;
#pragma unroll
        for (int i = 0; i < RUN; i++)
            bytes.put(i, same_bits<uint32_t>(fmaxf(-127, fminf(values.of[i], 127)) + ROUNDER));
    } else {
        with_float_of_size<uint8_t>(codes.dtype, [&](auto format) {
#pragma unroll
            for (int i = 0; i < RUN; i += 2)
                bytes.put_pair(i, decltype(format)::saturate_pair(values.of[i], values.of[i + 1]));
        });
    }
    aligned_as<pack<uint8_t>>(codes.data)[offset] = bytes;
}

// A member's runs of one block.
template <class Bits, int held> struct share {
    const run_plan &plan;
    int64_t top, left; // the block's first row, and its first run in that row
    pack<Bits, RUN> runs[held];

    // Calls `action(run, row, place in the row)` for those of a chunk that lie in the block and in the matrix.
    template <class Action> DEVICE void each(int64_t chunk, Action action) {
#pragma unroll
        for (int slot = 0; slot < held; slot++) {
            division at = plan.runs_across.divide((chunk * held + slot) * plan.team.size() + plan.team.member());
            int64_t row = top + at.quotient, place = left + at.remainder;
            if (at.quotient < plan.out.block_rows.value && row < plan.x.rows && place * RUN < plan.x.columns)
                action(runs[slot], row, place);
        }
    }

    DEVICE void load(int64_t chunk) {
        each(chunk, [&](pack<Bits, RUN> &run, int64_t row, int64_t place) {
            run = aligned_as<pack<Bits, RUN>>(static_cast<const Bits *>(plan.x.data) + row * plan.x.row)[place];
        });
    }

    // It leaves the last chunk loaded. A run that is not there keeps zeros, or values that have counted already.
    DEVICE uint32_t measure() {
        uint32_t largest = 0;
        for (int64_t chunk = 0; chunk < plan.chunks; chunk++) {
            load(chunk);
#pragma unroll
            for (const pack<Bits, RUN> &run : runs)
                largest = largest_in(run, largest);
        }
        return plan.team.reduce(largest, [](uint32_t a, uint32_t b) { return larger(a, b); });
    }

    DEVICE void encode(float factor) {
        for (int64_t chunk = plan.chunks - 1; chunk >= 0; chunk--) {
            if (chunk < plan.chunks - 1)
                load(chunk);
            each(chunk, [&](const pack<Bits, RUN> &run, int64_t row, int64_t place) {
                lanes<float, RUN> values = widen_pack(plan.x.dtype, run);
#pragma unroll
                for (float &value : values.of)
                    value *= factor;
                store_codes(plan.out.codes, row * (plan.out.codes.row >> 4) + place, values);
            });
        }
    }
};

template <class Bits, int held> __global__ void __launch_bounds__(BLOCK) quantize_kernel(run_plan plan) {
    for (int64_t turn = blockIdx.x; turn < plan.blocks; turn += gridDim.x) {
        // The second launch goes backwards, to meet what the first has left in the cache.
        int64_t block = plan.part == stage::encode ? plan.blocks - 1 - turn : turn;
        division place = plan.blocks_across.divide(plan.team.number(block));
        share<Bits, held> own = {plan, place.quotient * plan.out.block_rows.value,
                                 place.remainder * plan.runs_across.value};
        uint32_t largest = own.measure();
        bool leads = plan.team.member() == 0 && own.top < plan.x.rows;
        if (plan.part == stage::measure) {
            if (leads && largest > *plan.largest_of_tensor)
                atomicMax(plan.largest_of_tensor, largest);
            continue;
        }
        if (plan.part == stage::encode) {
            largest = *plan.largest_of_tensor;
            leads = leads && plan.team.number(block) == 0;
        }
        float magnitude = with_float_of_size<Bits>(
            plan.x.dtype, [&](auto format) { return decltype(format)::widen(largest >> (33 - 8 * sizeof(Bits))); });
        float whole = plan.tensor_scale.data ? *static_cast<const float *>(plan.tensor_scale.data) : 1;
        const matrix &scales = plan.out.scales;
        float divisor = whole * settle_scale(scales, place.quotient * scales.row + place.remainder * scales.column,
                                             plan.scale_for(magnitude, whole), leads);
        own.encode(divisor > 0 ? fminf(1 / divisor, FLT_MAX) : 0);
    }
}

template <class Bits> void launch_runs(void *stream, run_plan plan) {
    int64_t across = plan.out.block_columns.value / RUN, runs = plan.out.block_rows.value * across;
    int held = runs >= 2 * MOST_HELD ? MOST_HELD : 1;
    plan.team = teams_of(divide_up(runs, held));
    plan.runs_across = divisor_of(across);
    plan.blocks_across = divisor_of(divide_up(plan.x.columns, plan.out.block_columns.value));
    plan.blocks =
        divide_up(divide_up(plan.x.rows, plan.out.block_rows.value) * plan.blocks_across.value, plan.team.in_block());
    plan.chunks = divide_up(runs, held * plan.team.size());
    launch(stream, held == 1 ? quantize_kernel<Bits, 1> : quantize_kernel<Bits, MOST_HELD>, grid_of(plan.blocks), BLOCK,
           plan);
}

} // namespace

bool quantize_runs(const assay_call *call, const quantising &given) {
    constexpr unsigned USUAL_CODES =
        ASSAY_ONLY(ASSAY_E4M3) | ASSAY_ONLY(ASSAY_E5M2) | ASSAY_ONLY(ASSAY_E2M1) | ASSAY_ONLY(ASSAY_I8);
    const matrix &x = given.x;
    if (!has_aligned_runs(x, RUN) || !has_aligned_runs(given.out.codes, RUN) ||
        given.out.block_columns.value % RUN != 0 || !(ASSAY_ONLY(given.out.codes.dtype) & USUAL_CODES))
        return false;
    run_plan plan = {given};
    auto *launch_stage = x.dtype == ASSAY_F32 ? launch_runs<uint32_t> : launch_runs<uint16_t>;
    if (assay_element_count(call->outputs[1]) == 1 && x.rows * x.columns > BLOCK * MOST_HELD * RUN) {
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
