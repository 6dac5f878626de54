// The output of a convolution that is a product with a row for each pixel, a column for each filter, and a matrix for
// each group. With the channels last, that is a matrix like any other.
#ifndef KERNELS_CUDA_CONV_PIXEL_OUTPUT_CUH
#define KERNELS_CUDA_CONV_PIXEL_OUTPUT_CUH

#include "convolutions.h"
#include "cuda/matmul/output.cuh"

struct pixel_output : tile_output {
    bool is_matrix;
    bool has_pixel_vectors; // each eight pixels of a filter are 16 aligned bytes
    short_strides strides;
    short_divisor height, width;

    DEVICE uint32_t narrow(float first, float second) const {
        return dtype == ASSAY_F16 ? narrow_pair<ASSAY_F16>(first, second) : narrow_pair<ASSAY_BF16>(first, second);
    }

    // The sums are transposed on their way to the buffer, which holds 64 filters of 8 pixels, twice.
    template <int Pieces>
    DEVICE void store_planes(const float (&sums)[Pieces][4], uint4 *buffer, const product_extents &size,
                             const tile &at) const {
        int lane = threadIdx.x % 32, own = has_pixel_vectors ? lane / 16 * 8 : lane % WARP_ROWS;
        int pixel = at.row + warp_row() + own;
        short_division x = width.divide(pixel), y = height.divide(x.quotient);
        auto *first = static_cast<uint16_t *>(data) +
                      strides.offset(y.quotient, at.matrix.x * size.columns + at.column, y.remainder, x.remainder);
        const uint4 *made = buffer + own / 8 * BOX_SIDE;
#pragma unroll
        for (int box = 0; box < Pieces / 8; box++, first += int64_t{BOX_SIDE} * strides.channel) {
            __syncwarp();
#pragma unroll
            for (int i = 0; i < 8; i += 2) {
                const float *left = sums[8 * box + i], *right = sums[8 * box + i + 1];
                store_matrices<true>(buffer + lane / 16 * BOX_SIDE + 8 * i + lane % 16,
                                     {narrow(left[0], left[1]), narrow(right[0], right[1]), narrow(left[2], left[3]),
                                      narrow(right[2], right[3])});
            }
            __syncwarp();
            int filters = pixel < size.rows ? min(size.columns - at.column - box * BOX_SIDE, BOX_SIDE) : 0;
            if (has_pixel_vectors) {
#pragma unroll 1
                for (int filter = lane % 16; filter < filters; filter += 16)
                    *aligned_as<uint4>(first + filter * strides.channel) = made[filter];
            } else {
#pragma unroll 4
                for (int filter = lane / WARP_ROWS; filter < filters; filter += 2)
                    first[filter * strides.channel] = aligned_as<uint16_t>(made + filter)[own % 8];
            }
        }
    }

    template <class Shape>
    DEVICE void store(group_sums<Shape::COLUMNS> &sums, char *buffers, const product_extents &size,
                      const tile &at) const {
        if (column_bias.data) {
            // The bias counts the filters of all groups.
            product_extents through_group = size;
            tile among_all = at;
            through_group.columns += at.matrix.x * size.columns;
            among_all.column += at.matrix.x * size.columns;
            scale_and_add(sums, aligned_as<float2>(buffers), through_group, among_all);
        }
        if (is_matrix)
            store_matrix<Shape>(sums, buffers, size, at);
        else
            store_planes(sums, aligned_as<uint4>(buffers), size, at);
    }
};

inline pixel_output pixel_output_of(const assay_call *call, const product_extents &size, const tiling &cut) {
    const DLTensor *out = call->outputs[0];
    short_strides strides = short_strides_of(out);
    loop_nest pixels = nest_of_axes(out, 0b1101);
    pixel_output made = {tile_output_of(out, size, cut, innermost_stride(pixels, 0), strides.channel,
                                        size.matrices > 1 ? int64_t{size.columns} * strides.channel : 0)};
    made.column_bias = line_values_of(call->inputs[2]);
    made.is_matrix = pixels.rank <= 1 && std::abs(strides.channel) <= 1;
    made.has_pixel_vectors = has_pixel_vectors(out);
    made.strides = strides;
    made.height = short_divisor_of(out->shape[2]);
    made.width = short_divisor_of(out->shape[3]);
    return made;
}

#endif
