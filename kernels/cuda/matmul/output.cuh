// How the sums of Hopper's product become its output. A warp sends its rows through shared memory in boxes of 128 bytes
// a line, which the copy engine stores while the next tile is under way.
#ifndef KERNELS_CUDA_MATMUL_OUTPUT_CUH
#define KERNELS_CUDA_MATMUL_OUTPUT_CUH

#include "cuda/tensor_map.h"
#include "tiles.cuh"
#include <cuda_bf16.h>

// The bits of an f32, f16 or bf16 as its value.
DEVICE float value_of_bits(uint32_t bits, assay_dtype dtype) {
    return dtype == ASSAY_F16 ? half_to_float(bits) : __uint_as_float(dtype == ASSAY_BF16 ? bits << 16 : bits);
}

// A scale or a bias of f32, f16 or bf16, with an element for each row or column. It may be absent.
struct line_values {
    const void *data;
    int64_t stride;
    assay_dtype dtype;

    DEVICE float at(int line, float if_absent) const {
        if (!data)
            return if_absent;
        return value_of_bits(dtype == ASSAY_F32 ? static_cast<const uint32_t *>(data)[line * stride]
                                                : static_cast<const uint16_t *>(data)[line * stride],
                             dtype);
    }
};

// Along the tensor's last axis, to which one element is broadcast.
inline line_values line_values_of(const DLTensor *tensor) {
    if (!tensor)
        return {};
    return {tensor->data, broadcast_stride(tensor, 1), assay_dtype_of(tensor)};
}

struct tile_output {
    CUtensorMap map;
    bool is_mapped;
    void *data;
    assay_dtype dtype; // of 2 or 4 bytes. The sums of an i32 hold its bits
    int64_t row_stride, column_stride, matrix_strides[2];
    line_values column_scale, column_bias, row_bias;

    // `buffer` has room for two floats of each column.
    template <int Pieces>
    DEVICE void scale_and_add(float (&sums)[Pieces][4], float2 *buffer, const product_extents &size,
                              const tile &at) const {
        int lane = threadIdx.x % 32;
        if (lane == 0)
            wait_for_stores<0>();
        __syncwarp();
#pragma unroll 4
        for (int column = lane; column < 8 * Pieces; column += 32) {
            int line = min(at.column + column, size.columns - 1);
            buffer[column] = make_float2(column_scale.at(line, 1), column_bias.at(line, 0));
        }
        int row = at.row + warp_row() + lane / 4;
        float of_rows[] = {row_bias.at(min(row, at.end_row - 1), 0), row_bias.at(min(row + 8, at.end_row - 1), 0)};
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 4 * Pieces; i++) {
            float2 of_column = buffer[i / 4 * 8 + lane % 4 * 2 + i % 2];
            sums[i / 4][i % 4] = fmaf(sums[i / 4][i % 4], of_column.x, of_column.y + of_rows[i % 4 / 2]);
        }
    }

    // For what the copy engine cannot address. Neighbouring lanes take the axis with the shorter stride.
    template <class Bits> DEVICE void store_by_lanes(const char *buffer, int4 corner, int rows, int columns) const {
        Bits *first = static_cast<Bits *>(data) + corner.x * column_stride + corner.y * row_stride +
                      corner.z * matrix_strides[0] + corner.w * matrix_strides[1];
        auto store = [&](int row, int column) {
            first[row * row_stride + column * column_stride] =
                *reinterpret_cast<const Bits *>(buffer + row * LINE_BYTES + (column * sizeof(Bits) ^ row % 8 * 16));
        };
        int lane = threadIdx.x % 32;
        bool along_rows = llabs(column_stride) <= llabs(row_stride) && columns > 1;
        int inner = along_rows ? columns : rows, outer = along_rows ? rows : columns, width = along_rows ? 32 : 16;
#pragma unroll 1
        for (int i = along_rows ? lane : lane % 16; i < inner; i += width)
#pragma unroll 2
            for (int j = along_rows ? 0 : lane / 16; j < outer; j += along_rows ? 1 : 2)
                store(along_rows ? j : i, along_rows ? i : j);
    }

    // `narrow` makes two outputs of two sums.
    template <class Shape, class Bits, class Narrow>
    DEVICE void store_boxes(const group_sums<Shape::COLUMNS> &sums, char *buffers, const product_extents &size,
                            const tile &at, Narrow narrow) const {
        constexpr int WIDTH = LINE_BYTES / sizeof(Bits) < Shape::COLUMNS ? LINE_BYTES / sizeof(Bits) : Shape::COLUMNS;
        int lane = threadIdx.x % 32, row = at.row + warp_row(), rows = min(at.end_row - row, WARP_ROWS);
        int4 corner =
            make_int4(at.column, row, matrix_strides[0] ? at.matrix.x : 0, matrix_strides[1] ? at.matrix.y : 0);
        // The engine stops at the end of the matrix, but not at that of a group.
        bool by_engine = is_mapped && (rows == WARP_ROWS || at.end_row == size.rows);
#pragma unroll
        for (int box = 0; box < Shape::COLUMNS / WIDTH; box++, corner.x += WIDTH) {
            char *buffer = buffers + box % Shape::BUFFERS * RESULT_BYTES;
            if (lane == 0 && (box == 0 || Shape::BUFFERS == 1))
                wait_for_stores<0>();
            else if (lane == 0)
                wait_for_stores<1>();
            __syncwarp();
#pragma unroll
            for (int i = 0; i < WIDTH / 4; i++) {
                const float *two = sums[box * WIDTH / 8 + i / 2] + i % 2 * 2;
                int line = lane / 4 + i % 2 * 8, byte = (i / 2 * 4 + lane % 4) * 2 * sizeof(Bits);
                *reinterpret_cast<decltype(narrow(0, 0)) *>(buffer + line * LINE_BYTES + (byte ^ lane / 4 * 16)) =
                    narrow(two[0], two[1]);
            }
            publish_shared();
            __syncwarp();
            if (!by_engine)
                store_by_lanes<Bits>(buffer, corner, rows, min(size.columns - corner.x, WIDTH));
            else if (lane == 0)
                store_box(map, corner, buffer);
        }
    }

    // Stores the rows of this thread's warp, through that warp's buffers.
    template <class Shape>
    DEVICE void store(group_sums<Shape::COLUMNS> &sums, char *buffers, const product_extents &size,
                      const tile &at) const {
        if (column_scale.data || column_bias.data || row_bias.data)
            scale_and_add(sums, reinterpret_cast<float2 *>(buffers), size, at);
        bool is_f16 = dtype == ASSAY_F16;
        if (is_f16 || dtype == ASSAY_BF16)
            store_boxes<Shape, uint16_t>(sums, buffers, size, at, [=](float x, float y) {
                __half2 f16s = __floats2half2_rn(x, y);
                __nv_bfloat162 bf16s = __floats2bfloat162_rn(x, y);
                return is_f16 ? reinterpret_cast<uint32_t &>(f16s) : reinterpret_cast<uint32_t &>(bf16s);
            });
        else
            store_boxes<Shape, uint32_t>(sums, buffers, size, at, [](float x, float y) { return make_float2(x, y); });
    }
};

// The strides of the batch are those of its inner and its outer axis.
inline tile_output tile_output_of(const DLTensor *out, const product_extents &size, const tiling &cut,
                                  int64_t row_stride, int64_t column_stride, int64_t inner_stride = 0,
                                  int64_t outer_stride = 0) {
    tile_output made = {
        {}, false, out->data, assay_dtype_of(out), row_stride, column_stride, {inner_stride, outer_stride}};
    int bytes = assay_element_bytes(out);
    // The engine writes whole pieces of 16 bytes.
    made.is_mapped = int64_t{size.columns} * bytes % 16 == 0 && cut.columns >= BOX_SIDE &&
                     map_tensor(&made.map, out->data, bytes,
                                {{size.columns, column_stride, LINE_BYTES / bytes},
                                 {size.rows, row_stride, WARP_ROWS},
                                 {inner_stride ? size.inner_matrices : 1, inner_stride, 1},
                                 {outer_stride ? size.matrices / size.inner_matrices : 1, outer_stride, 1}});
    return made;
}

#endif
