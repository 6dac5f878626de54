// What one thread does with a run of 16 elements that are to be quantised. A card has time for some 20 instructions on
// each, and runs those on integers and those that compare at half the rate of the arithmetic.
#ifndef KERNELS_HIP_QUANTIZE_RUN_H
#define KERNELS_HIP_QUANTIZE_RUN_H

#include "pack.h"
#include "quantize.h"

#include <float.h>

constexpr int RUN = 16;
constexpr unsigned CODES_OF_RUNS =
    ASSAY_ONLY(ASSAY_E4M3) | ASSAY_ONLY(ASSAY_E5M2) | ASSAY_ONLY(ASSAY_E2M1) | ASSAY_ONLY(ASSAY_I8);

template <class Bits> using run = pack<Bits, RUN>;

// `place` counts the runs of a row, here and below.
template <class Bits> DEVICE run<Bits> load_run(const matrix &x, int row, int place) {
    return *aligned_as<run<Bits>>(static_cast<const Bits *>(x.data) + (row * int(x.row) + place * RUN));
}

// The bits of the largest magnitude. Magnitudes order as their bits do, with NaN on top.
template <class Bits> DEVICE uint32_t largest_in(const run<Bits> &own) {
    uint32_t largest = 0;
#pragma unroll
    for (uint32_t word : own.words)
        largest = sizeof(Bits) == 2 ? larger_halves(largest, word & 0x7fff7fff) : larger(largest, word & 0x7fffffff);
    return sizeof(Bits) == 2 ? larger(largest >> 16, largest & 0xffff) : largest;
}

// Rounds a block's scale to its dtype, and stores it if `stores`. Gives the factor from an element to its code.
template <class Bits>
DEVICE float settle_scale(const quantising &plan, uint32_t largest, tensor_factor whole, int down, int along,
                          bool stores) {
    const matrix &scales = plan.out.scales;
    float scale = plan.scale_for(
        with_float_of_size<Bits>(plan.x.dtype, [&](auto format) { return decltype(format)::widen(largest); }), whole);
    auto settle = [&](auto format) {
        using Format = decltype(format);
        auto rounded = pack_of<Format, 4>([&](int) { return scale; });
        if (stores)
            store_bits<Format>(scales.data, down * int(scales.row) + along * int(scales.column), rounded.get(0));
        return lanes_of<Format>(rounded).of[0];
    };
    float divisor = whole.value * (scales.dtype == ASSAY_F32    ? settle(f32{})
                                   : scales.dtype == ASSAY_E8M0 ? settle(e8m0{})
                                   : scales.dtype == ASSAY_E4M3 ? settle(e4m3{})
                                                                : with_float_of_size<uint16_t>(scales.dtype, settle));
    return divisor > 0 ? fminf(1 / divisor, FLT_MAX) : 0;
}

// Adding this rounds to a whole number, and leaves that in the low bits.
constexpr float ROUNDER = 0x1.8p23F;

// The codes of e2m1 rise by 4 from 0 to 2, by 2 from there to 4, and by 1 from there to 6. Each rise is rounded as it
// is added, and starts from an even code, so ties go to even.
DEVICE uint32_t e2m1_word(const float *values, float factor) {
    uint32_t word = 0;
#pragma unroll
    for (int i = 7; i >= 0; i--) {
        float magnitude = fabsf(values[i]), half_factor = 0.5F * factor;
        float code = multiply_add(saturated(magnitude * half_factor), 4.0F, ROUNDER);
        code = multiply_add(saturated(multiply_add(magnitude, half_factor, -1.0F)), 2.0F, code);
        code += saturated(multiply_add(magnitude, half_factor, -2.0F));
        word = word * 16 + (same_bits<uint32_t>(code) - same_bits<uint32_t>(ROUNDER)) +
               (same_bits<uint32_t>(values[i]) >> 28 & 8);
    }
    return word;
}

template <class Bits>
DEVICE void store_codes(const quantising &plan, int row, int place, const run<Bits> &own, float factor) {
    const matrix &codes = plan.out.codes;
    lanes<float, RUN> values = widen_pack(plan.x.dtype, own);
    int offset = row * (int(codes.row) >> 4) + place;
    if (codes.dtype == ASSAY_E2M1) {
        aligned_as<uint64_t>(codes.data)[offset] =
            e2m1_word(values.of, factor) | uint64_t{e2m1_word(values.of + 8, factor)} << 32;
        return;
    }
    pack<uint8_t> bytes = {};
    if (codes.dtype == ASSAY_I8) {
#pragma unroll
        for (int i = 0; i < RUN; i++)
            bytes.put(i, same_bits<uint32_t>(fmaxf(-127, fminf(values.of[i] * factor, 127)) + ROUNDER));
    } else {
        with_float_of_size<uint8_t>(codes.dtype, [&](auto format) {
#pragma unroll
            for (int i = 0; i < RUN; i += 2)
                bytes.put_pair(i, decltype(format)::saturate_pair(values.of[i] * factor, values.of[i + 1] * factor));
        });
    }
    bytes.store_whole(static_cast<uint8_t *>(codes.data) + offset * RUN);
}

#endif
