// The dtypes that only cast and the quantised ops take, and elements whose dtype is known only when a kernel runs.
#ifndef KERNELS_HIP_CODES_H
#define KERNELS_HIP_CODES_H

#include "small_nest.h"

// The code of -0 is the one NaN.
template <int fraction_bits, int bias> struct fnuz_format : float8_format<fraction_bits, bias, 0x7f> {
    using plain = float8_format<fraction_bits, bias, 0x7f>;
    static DEVICE float widen(uint8_t stored) { return stored == 0x80 ? NAN : plain::widen(stored); }
    static DEVICE uint8_t narrow(float value) {
        uint8_t code = value != value ? 0x80 : plain::narrow(fabsf(value));
        return value < 0 && code ? code | 0x80 : code;
    }
};

using e4m3fnuz = fnuz_format<3, 8>;
using e5m2fnuz = fnuz_format<2, 16>;

struct e8m0 {
    using bits = uint8_t;
    using wide = float;
    static DEVICE wide widen(bits stored) {
        return stored == 0xff ? NAN : stored ? same_bits<float>(uint32_t{stored} << 23) : 0x1p-127F;
    }
    static DEVICE bits narrow(wide value) {
        uint32_t magnitude = same_bits<uint32_t>(fabsf(value));
        return magnitude < 0x600000 ? 0 : smaller((magnitude + 0x400000) >> 23, 0xffU);
    }
};

// The formats of 4 bits keep them in the low half of `bits`.
struct nibble {
    using bits = uint8_t;
};

struct e2m1 : nibble {
    using wide = float;
    // The bits are those of an f16 that is 2^14 times smaller, subnormals included.
    static DEVICE wide widen(bits stored) { return half_to_float((stored & 7) << 9 | (stored & 8) << 12) * 0x1p14F; }
    // The code is the least of three lines and 7, rounded to even. Adding 2^23 rounds, and leaves it in the low bits.
    static DEVICE bits narrow(wide value) {
        float magnitude = fabsf(value), whole = 0x1p23F;
        float code = fminf(fminf(multiply_add(magnitude, 2.0F, whole), magnitude + (whole + 2)),
                           fminf(multiply_add(magnitude, 0.5F, whole + 4), whole + 7));
        return (same_bits<uint32_t>(code) & 7) | (same_bits<uint32_t>(value) >> 28 & 8);
    }
};

template <int bias> struct int4_format : nibble {
    using wide = int32_t;
    static DEVICE wide widen(bits stored) { return (stored ^ bias) - bias; }
    static DEVICE bits narrow(wide value) { return value & 0xf; }
};

using i4 = int4_format<8>;
using u4 = int4_format<0>;

template <class Format> DEVICE typename Format::bits load_bits(const void *data, int64_t offset) {
    const auto *elements = static_cast<const typename Format::bits *>(data);
    if constexpr (std::is_base_of_v<nibble, Format>)
        return elements[offset >> 1] >> (offset & 1) * 4 & 0xf;
    else
        return elements[offset];
}

// One thread must store both nibbles of a byte, and the low one first.
template <class Format> DEVICE void store_bits(void *data, int64_t offset, typename Format::bits bits) {
    auto *elements = static_cast<typename Format::bits *>(data);
    if constexpr (std::is_base_of_v<nibble, Format>)
        elements[offset >> 1] = offset & 1 ? elements[offset >> 1] | bits << 4 : bits;
    else
        elements[offset] = bits;
}

// For the dtypes before ASSAY_DTYPE_COUNT.
template <class Action> DEVICE void with_first_format(assay_dtype dtype, Action action) {
    switch (dtype) {
    case ASSAY_F64:
        return action(f64{});
    case ASSAY_F32:
        return action(f32{});
    case ASSAY_F16:
        return action(f16{});
    case ASSAY_BF16:
        return action(bf16{});
    case ASSAY_E4M3:
        return action(e4m3{});
    case ASSAY_E5M2:
        return action(e5m2{});
    case ASSAY_I64:
        return action(i64{});
    case ASSAY_I32:
        return action(i32{});
    case ASSAY_I8:
        return action(i8{});
    default:
        return action(u8{});
    }
}

template <class Action> DEVICE void with_any_format(assay_dtype dtype, Action action) {
    switch (dtype) {
    case ASSAY_E4M3FNUZ:
        return action(e4m3fnuz{});
    case ASSAY_E5M2FNUZ:
        return action(e5m2fnuz{});
    case ASSAY_E8M0:
        return action(e8m0{});
    case ASSAY_E2M1:
        return action(e2m1{});
    case ASSAY_I4:
        return action(i4{});
    case ASSAY_U4:
        return action(u4{});
    default:
        return with_first_format(dtype, action);
    }
}

// A tensor of rank 2 or less, broadcast to a matrix. Its elements go through f32.
struct matrix {
    void *data; // NULL for an absent one
    assay_dtype dtype;
    int64_t rows, columns, row, column;

    // Not inlined, as it is a long switch that kernels use in many places.
    __device__ __attribute__((noinline)) float at(int64_t i, int64_t j) const {
        float value = 0;
        with_any_format(dtype, [&](auto format) {
            value = decltype(format)::widen(load_bits<decltype(format)>(data, i * row + j * column));
        });
        return value;
    }

    DEVICE float at_or(int64_t i, int64_t j, float otherwise) const { return data ? at(i, j) : otherwise; }

    // For an integer dtype, the value must be one that it has.
    __device__ __attribute__((noinline)) void set(int64_t i, int64_t j, float value) const {
        with_any_format(dtype, [&](auto format) {
            using Format = decltype(format);
            store_bits<Format>(data, i * row + j * column, Format::narrow(static_cast<typename Format::wide>(value)));
        });
    }
};

inline matrix matrix_of(const DLTensor *tensor) {
    if (!tensor)
        return {};
    int rank = tensor->ndim;
    return {tensor->data,
            assay_dtype_of(tensor),
            rank > 1 ? tensor->shape[rank - 2] : 1,
            rank ? tensor->shape[rank - 1] : 1,
            broadcast_stride(tensor, 2),
            broadcast_stride(tensor, 1)};
}

inline bool is_small(const matrix &x) {
    return is_small(loop_nest{2, {x.rows, x.columns}, {{x.row, x.column}}});
}

// Whether it is small, and each row is whole runs of so many elements, which can each move in aligned vectors.
inline bool has_aligned_runs(const matrix &x, int run) {
    int run_bytes = run * assay_format_of(x.dtype)->dlpack.bits / 8;
    return is_small(x) && x.column == 1 && x.columns % run == 0 && x.row % run == 0 &&
           reinterpret_cast<uintptr_t>(x.data) % std::min(run_bytes, 16) == 0;
}

// A matrix whose blocks each have a scale and a zero, either of which may be absent.
struct quantised {
    matrix codes, scales, zeros;
    divisor block_rows, block_columns;

    DEVICE float at(int64_t i, int64_t j) const {
        int64_t down = block_rows.divide(i).quotient, across = block_columns.divide(j).quotient;
        return (codes.at(i, j) - zeros.at_or(down, across, 0)) * scales.at_or(down, across, 1);
    }
};

inline quantised quantised_of(const assay_call *call, const char *block, const DLTensor *codes, const DLTensor *scales,
                              const DLTensor *zeros) {
    matrix whole = matrix_of(codes);
    // A block that is larger than the matrix is cut to it, so that no product of extents overflows.
    return {whole, matrix_of(scales), matrix_of(zeros),
            divisor_of(std::min(assay_integer_of(call, block, 0), whole.rows)),
            divisor_of(std::min(assay_integer_of(call, block, 1), whole.columns))};
}

#endif
