// Where the sums of a matrix product go: to the output of a matmul or of a conv2d, or to shares that are added later.
#ifndef KERNELS_HIP_PRODUCT_OUTPUT_H
#define KERNELS_HIP_PRODUCT_OUTPUT_H

#include "nest.h"
#include "pack.h"

constexpr int QUAD = 4;

template <class Wide> struct alignas(VECTOR_BYTES) quad { Wide of[QUAD]; };

// The operands of the nest over a product's batches.
enum { PRODUCT_OUT, PRODUCT_A, PRODUCT_B, PRODUCT_BIAS };

template <class Format> struct product_output {
    using bits = typename Format::bits;
    using wide = typename Format::wide;

    device_nest<4> batches;
    int64_t m, n;
    void *data;
    bool is_wide; // f32, from f16 or bf16
    int64_t row_stride;
    device_nest<1> columns;
    const bits *bias; // one for each row, or NULL
    int64_t bias_stride;
    wide *partials; // [batch][share][row][column]

    DEVICE wide bias_of(const offsets<4> &batch, int64_t row) const {
        return bias ? Format::widen(bias[batch.of[PRODUCT_BIAS] + row * bias_stride]) : 0;
    }

    DEVICE void store(int64_t offset, wide sum) const {
        if (sizeof(bits) < sizeof(wide) && is_wide)
            static_cast<wide *>(data)[offset] = sum;
        else
            static_cast<bits *>(data)[offset] = Format::narrow(sum);
    }

    // Where four columns lie, as far as the output reaches.
    struct column_places {
        int64_t offset[QUAD];
        int count;
        bool adjacent;
    };

    DEVICE column_places locate_columns(const offsets<4> &batch, int64_t first) const {
        column_places places = {{}, at_most(QUAD, n - first), !is_wide};
#pragma unroll
        for (int j = 0; j < QUAD; j++) {
            places.offset[j] = batch.of[PRODUCT_OUT] + columns.locate(j < places.count ? first + j : 0).of[0];
            places.adjacent = places.adjacent && places.offset[j] == places.offset[0] + j;
        }
        return places;
    }

    DEVICE void store_quad(const offsets<4> &batch, const column_places &places, int64_t row,
                           const quad<wide> &sums) const {
        wide added = bias_of(batch, row);
        bits *first = static_cast<bits *>(data) + row * row_stride + places.offset[0];
        if (places.adjacent && pack<bits, QUAD>::is_vector(first, 1, places.count)) {
            *aligned_as<pack<bits, QUAD>>(first) =
                pack_of<Format, QUAD>([&](int j) { return plus(sums.of[j], added); });
            return;
        }
#pragma unroll
        for (int j = 0; j < QUAD; j++)
            if (j < places.count)
                store(row * row_stride + places.offset[j], plus(sums.of[j], added));
    }

    // Stores 4x4 sums, as far as the output reaches.
    DEVICE void store_quads(const offsets<4> &batch, int64_t row, int64_t column, const quad<wide> *sums) const {
        column_places places = locate_columns(batch, column);
#pragma unroll
        for (int i = 0; i < QUAD; i++)
            if (row + i < m)
                store_quad(batch, places, row + i, sums[i]);
    }

    DEVICE void store_partials(int64_t layer, int64_t row, int64_t column, const quad<wide> *sums) const {
#pragma unroll
        for (int i = 0; i < QUAD; i++)
#pragma unroll
            for (int j = 0; j < QUAD; j++)
                if (row + i < m && column + j < n)
                    partials[(layer * m + row + i) * n + column + j] = sums[i].of[j];
    }
};

template <class Format>
product_output<Format> matmul_output_of(const assay_call *call, const matmul_geometry &geometry) {
    loop_nest columns = nest_empty();
    int64_t column_stride[NEST_OPERANDS] = {geometry.out.column};
    nest_push(&columns, geometry.n, column_stride);
    return {device_nest_of<4>(geometry.batch),
            geometry.m,
            geometry.n,
            call->outputs[0]->data,
            assay_dtype_of(call->outputs[0]) != call->dtype,
            geometry.out.row,
            device_nest_of<1>(columns)};
}

// A conv2d is a product for each group, with a row for each filter and a column for each pixel of each image.
template <class Format>
product_output<Format> conv_output_of(const assay_call *call, const conv_geometry &conv, int64_t filter_stride) {
    const DLTensor *out = call->outputs[0], *bias = call->inputs[2];
    int64_t bias_stride = bias ? bias->strides[0] : 0;
    int64_t group_stride[NEST_OPERANDS] = {conv.filters * out->strides[1], conv.filters * filter_stride,
                                           conv.channels * call->inputs[0]->strides[1], conv.filters * bias_stride};
    loop_nest groups = nest_empty();
    nest_push(&groups, conv.groups, group_stride);
    return {device_nest_of<4>(groups),
            conv.filters,
            conv.batch * conv.h.output * conv.w.output,
            out->data,
            false,
            out->strides[1],
            device_nest_of<1>(nest_of_axes(out, 0b1101)),
            data_of<typename Format::bits>(bias),
            bias_stride};
}

#endif
