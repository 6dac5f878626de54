// The steps of a cast between any two dtypes: an element is widened to a double or a 64-bit integer, then narrowed.
// Every step but the last either is exact or rounds to odd, so the result is that of a single rounding.
#ifndef KERNELS_HIP_ANY_CAST_H
#define KERNELS_HIP_ANY_CAST_H

#include "codes.h"

struct dtype_pair {
    assay_dtype to, from;
    bool to_float, from_float;
};

inline dtype_pair dtype_pair_of(assay_dtype to, assay_dtype from) {
    return {to, from, assay_format_of(to)->digits > 0, assay_format_of(from)->digits > 0};
}

DEVICE double double_rounded_to_odd(int64_t value) {
    bool exact = value >= -(int64_t{1} << 53) && value <= int64_t{1} << 53;
    return static_cast<double>(exact || value % 0x800 == 0 ? value : (value & ~int64_t{0x7ff}) | 0x800);
}

DEVICE float float_rounded_to_odd(double value) {
    float nearest = static_cast<float>(value);
    if (nearest == value || value != value)
        return nearest;
    return same_bits<float>((same_bits<uint32_t>(nearest) - (fabs(double{nearest}) > fabs(value))) | 1);
}

// From the source's kind of 64-bit value to the target's.
DEVICE uint64_t change_kind(const dtype_pair &cast, uint64_t bits) {
    double real = f64::widen(bits);
    int64_t integer = i64::widen(bits);
    if (cast.to == ASSAY_BOOL)
        return cast.from_float ? real != 0 : integer != 0;
    if (cast.from_float == cast.to_float)
        return bits;
    if (cast.from_float)
        return fabs(real) < 0x1p63 ? static_cast<int64_t>(real) : lowest<int64_t>();
    return f64::narrow(cast.to == ASSAY_F64 ? static_cast<double>(integer) : double_rounded_to_odd(integer));
}

template <class Format> DEVICE uint64_t widen(typename Format::bits stored) {
    if constexpr (std::is_integral_v<typename Format::wide>)
        return i64::narrow(Format::widen(stored));
    else
        return f64::narrow(Format::widen(stored));
}

template <class Format> DEVICE typename Format::wide towards(uint64_t bits) {
    using wide = typename Format::wide;
    if constexpr (std::is_integral_v<wide>)
        return static_cast<wide>(bits);
    else if constexpr (sizeof(wide) == sizeof(typename Format::bits))
        return static_cast<wide>(f64::widen(bits));
    else
        return float_rounded_to_odd(f64::widen(bits));
}

#endif
