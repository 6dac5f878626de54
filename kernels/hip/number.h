// The dtypes as template parameters: the bits in memory, the wider type that computes, and the conversions.
#ifndef KERNELS_HIP_NUMBER_H
#define KERNELS_HIP_NUMBER_H

#include "shortcuts.h"

#include <type_traits>

template <assay_dtype Dtype, class Bits, class Wide> struct native_format {
    static constexpr assay_dtype dtype = Dtype;
    using bits = Bits;
    using wide = Wide;
    static DEVICE wide widen(bits stored) { return same_bits<wide>(stored); }
    static DEVICE bits narrow(wide value) { return same_bits<bits>(value); }
};

using f64 = native_format<ASSAY_F64, uint64_t, double>;
using f32 = native_format<ASSAY_F32, uint32_t, float>;
using i64 = native_format<ASSAY_I64, uint64_t, int64_t>;
using i32 = native_format<ASSAY_I32, uint32_t, int32_t>;
using i8 = native_format<ASSAY_I8, uint8_t, int8_t>;
using u8 = native_format<ASSAY_U8, uint8_t, uint8_t>;

struct f16 {
    static constexpr assay_dtype dtype = ASSAY_F16;
    using bits = uint16_t;
    using wide = float;
    static DEVICE wide widen(bits stored) { return half_to_float(stored); }
    static DEVICE bits narrow(wide value) { return float_to_half(value); }
    static DEVICE uint32_t narrow_pair(wide low, wide high) { return floats_to_halves(low, high); }
};

struct bf16 {
    static constexpr assay_dtype dtype = ASSAY_BF16;
    using bits = uint16_t;
    using wide = float;
    static DEVICE wide widen(bits stored) { return same_bits<float>(uint32_t{stored} << 16); }
    static DEVICE bits narrow(wide value) { return float_to_bfloat(value); }
    static DEVICE uint32_t narrow_pair(wide low, wide high) { return floats_to_bfloats(low, high); }
};

// `largest` is the code of the largest finite value. The next code is infinity, or NaN where that is the only one left.
template <int fraction_bits, int bias, uint32_t largest> struct float8_format {
    using bits = uint8_t;
    using wide = float;
    static constexpr int dropped = 23 - fraction_bits;
    static constexpr uint32_t rebias = (127U - bias) << 23;
    static constexpr float subnormals_in_one = 1 << (bias - 1 + fraction_bits);

    static DEVICE wide widen(bits stored) {
        uint32_t code = stored & 0x7f;
        float magnitude = same_bits<float>((code << dropped) + rebias);
        if (code >> fraction_bits == 0)
            magnitude = code * (1 / subnormals_in_one);
        if (code > largest)
            magnitude = code % (1 << fraction_bits) ? NAN : INFINITY;
        return stored & 0x80 ? -magnitude : magnitude;
    }

    static DEVICE bits narrow(wide value) {
        uint32_t all = same_bits<uint32_t>(value), magnitude = all & 0x7fffffff;
        uint32_t code = (magnitude - rebias + (1 << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
        if (magnitude < rebias + (1 << 23))
            code = static_cast<uint32_t>(rintf(fabsf(value) * subnormals_in_one));
        if (code > largest)
            code = value != value ? 0x7f : largest + 1;
        return code | (all >> 24 & 0x80);
    }
};

template <class Wide, int width> struct lanes { Wide of[width]; };

// e4m3 and e5m2, which some cards convert two at a time. The first of a pair is in the low byte.
template <assay_dtype Dtype, int fraction_bits, int bias, uint32_t largest>
struct usual_float8_format : float8_format<fraction_bits, bias, largest> {
    using plain = float8_format<fraction_bits, bias, largest>;
    static constexpr assay_dtype dtype = Dtype;

#ifdef GPU_CONVERTS_FLOAT8
    static DEVICE lanes<float, 2> widen_pair(uint16_t pair) {
        uint32_t halves = float8s_to_halves<fraction_bits>(pair);
        return {half_to_float(halves), half_to_float(halves >> 16)};
    }

    static DEVICE uint32_t saturate_pair(float low, float high) {
        return floats_to_saturated_float8s<fraction_bits>(low, high);
    }

    // From halfway past the largest value on, the code is the next. A tie goes to the even one of the two.
    static DEVICE uint32_t narrow_pair(float low, float high) {
        constexpr uint32_t halfway = ((2 * largest + 1) << (plain::dropped - 1)) + plain::rebias;
        float most = same_bits<float>(halfway - largest % 2);
        return saturate_pair(low, high) + (fabsf(low) > most ? 1 : 0) + (fabsf(high) > most ? 0x100 : 0);
    }
#else
    static DEVICE lanes<float, 2> widen_pair(uint16_t pair) {
        return {plain::widen(pair), plain::widen(pair >> 8)};
    }

    static DEVICE uint32_t saturate_pair(float low, float high) {
        float most = plain::widen(largest);
        return narrow_pair(fmaxf(-most, fminf(low, most)), fmaxf(-most, fminf(high, most)));
    }

    static DEVICE uint32_t narrow_pair(float low, float high) {
        return plain::narrow(low) | plain::narrow(high) << 8;
    }
#endif
};

using e4m3 = usual_float8_format<ASSAY_E4M3, 3, 7, 0x7e>;
using e5m2 = usual_float8_format<ASSAY_E5M2, 2, 15, 0x7b>;

template <class Format, class = void> constexpr bool narrows_pairs = false;
template <class Format> constexpr bool narrows_pairs<Format, std::void_t<decltype(Format::narrow_pair)>> = true;

// The type in which arithmetic wraps instead of overflowing.
template <class Wide>
using wrapping =
    typename std::conditional_t<std::is_integral_v<Wide>, std::make_unsigned<Wide>, std::common_type<Wide>>::type;

template <class Wide> DEVICE Wide plus(Wide a, Wide b) {
    return static_cast<wrapping<Wide>>(a) + static_cast<wrapping<Wide>>(b);
}

template <class Wide> DEVICE Wide minus(Wide a, Wide b) {
    return static_cast<wrapping<Wide>>(a) - static_cast<wrapping<Wide>>(b);
}

template <class Wide> DEVICE Wide times(Wide a, Wide b) {
    return static_cast<wrapping<Wide>>(a) * static_cast<wrapping<Wide>>(b);
}

template <class Wide> DEVICE Wide negated(Wide a) {
    return -static_cast<wrapping<Wide>>(a);
}

// These two propagate NaN.
template <class Wide> DEVICE Wide larger(Wide a, Wide b) {
    return b > a || b != b ? b : a;
}

template <class Wide> DEVICE Wide smaller(Wide a, Wide b) {
    return b < a || b != b ? b : a;
}

template <class Wide> DEVICE Wide lowest() {
    if constexpr (std::is_integral_v<Wide>)
        return static_cast<Wide>(wrapping<Wide>{1} << (8 * sizeof(Wide) - 1));
    else
        return -INFINITY;
}

// Calls `action` with the format that has the dtype.
template <class... Formats, class Action> void with_format(assay_dtype dtype, Action action) {
    ((dtype == Formats::dtype ? action(Formats{}) : void()), ...);
}

template <class Action> void with_float(assay_dtype dtype, Action action) {
    with_format<f64, f32, f16, bf16>(dtype, action);
}

template <class Action> void with_number(assay_dtype dtype, Action action) {
    with_format<f64, f32, f16, bf16, i32, i64>(dtype, action);
}

// For a kernel that is built for a size of element, and picks among f32, or f16 and bf16, or e4m3 and e5m2 as it runs.
template <class Bits, class Action> DEVICE auto with_float_of_size(assay_dtype dtype, Action action) {
    if constexpr (sizeof(Bits) == 4)
        return action(f32{});
    else if constexpr (sizeof(Bits) == 2)
        return dtype == ASSAY_F16 ? action(f16{}) : action(bf16{});
    else
        return dtype == ASSAY_E4M3 ? action(e4m3{}) : action(e5m2{});
}

// Calls `action` with the unsigned integer of that size, for ops that only move elements.
template <class Action> void with_bits(int64_t bytes, Action action) {
    bytes == 1   ? action(uint8_t{})
    : bytes == 2 ? action(uint16_t{})
    : bytes == 4 ? action(uint32_t{})
                 : action(uint64_t{});
}

#endif
