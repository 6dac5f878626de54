// How the sums of Hopper's product become its output. A warp sends its rows through shared memory in boxes of 128 bytes
// a line, which the copy engine stores while the next tile is under way.
#ifndef KERNELS_CUDA_MATMUL_OUTPUT_CUH
#define KERNELS_CUDA_MATMUL_OUTPUT_CUH

#include "cuda/tensor_map.h"
#include "tiles.cuh"

// The bits of an f32, f16 or bf16 as its value.
DEVICE float value_of_bits(uint32_t bits, assay_dtype dtype) {
    return dtype == ASSAY_F16 ? half_to_float(bits) : __uint_as_float(dtype == ASSAY_BF16 ? bits << 16 : bits);
}

// As an instruction of its own, which the compiler cannot merge with others into one that indexes the registers.
DEVICE void store_shared(void *to, float first, float second) {
    asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(shared_address(to)), "f"(first), "f"(second) : "memory");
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

    DEVICE int64_t offset_of(int4 corner) const {
        return corner.x * column_stride + corner.y * row_stride + corner.z * matrix_strides[0] +
               corner.w * matrix_strides[1];
    }

    // The engine has read the buffer that the box with this number is to use.
    template <class Shape> static DEVICE char *free_buffer(char *buffers, int box) {
        if (box == 0)
            wait_for_stores<0>();
        else
            wait_for_stores<Shape::BUFFERS - 1>();
        __syncwarp();
        return buffers + box % Shape::BUFFERS * RESULT_BYTES;
    }

    DEVICE void store_by_engine(const char *buffer, int4 corner) const {
        publish_shared();
        __syncwarp();
        if (is_elected())
            store_box(map, corner, buffer);
    }

    template <class Shape, assay_dtype Dtype>
    DEVICE void store_halves(const group_sums<Shape::COLUMNS> &sums, char *buffers, int4 corner, int rows,
                             int columns) const {
        int lane = threadIdx.x % 32;
#pragma unroll
        for (int box = 0; box < Shape::COLUMNS / BOX_SIDE; box++, corner.x += BOX_SIDE) {
            char *buffer = free_buffer<Shape>(buffers, box);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float *left = sums[8 * box + 2 * i], *right = sums[8 * box + 2 * i + 1];
                store_matrices<false>(buffer + lane % 16 * LINE_BYTES + ((2 * i + lane / 16) ^ lane % 8) * 16,
                                      {narrow_pair<Dtype>(left[0], left[1]), narrow_pair<Dtype>(left[2], left[3]),
                                       narrow_pair<Dtype>(right[0], right[1]), narrow_pair<Dtype>(right[2], right[3])});
            }
            store_by_engine(buffer, corner);
        }
        // The columns that do not fill a box go straight from the registers.
        constexpr int BOXED = Shape::COLUMNS / BOX_SIDE * BOX_SIDE;
        auto *own = static_cast<uint16_t *>(data) + offset_of(corner) + lane / 4 * row_stride + lane % 4 * 2;
#pragma unroll
        for (int i = 0; i < (Shape::COLUMNS - BOXED) / 4; i++) {
            const float *two = sums[BOXED / 8 + i / 2] + i % 2 * 2;
            if (lane / 4 + i % 2 * 8 < rows && BOXED + i / 2 * 8 < columns)
                *aligned_as<uint32_t>(own + i % 2 * 8 * row_stride + i / 2 * 8) = narrow_pair<Dtype>(two[0], two[1]);
        }
    }

    // For what the copy engine cannot address, from a box of f32. Neighbouring lanes take the shorter stride.
    DEVICE void store_by_lanes(const char *buffer, int4 corner, int rows, int columns) const {
        int lane = threadIdx.x % 32;
        bool along_rows = llabs(column_stride) <= llabs(row_stride) && columns > 1;
        int row = along_rows ? 0 : lane % 16, column = along_rows ? lane : lane / 16;
        int64_t offset = offset_of(corner) + column * column_stride + row * row_stride;
        int count = along_rows ? (column < columns ? rows : 0) : (row < rows ? (columns - column + 1) / 2 : 0);
#pragma unroll 4
        for (int i = 0; i < count; i++, offset += along_rows ? row_stride : 2 * column_stride) {
            int line = along_rows ? i : row, place = along_rows ? column : column + 2 * i;
            float sum = *reinterpret_cast<const float *>(buffer + line * LINE_BYTES + (place * 4 ^ line % 8 * 16));
            if (dtype == ASSAY_F16 || dtype == ASSAY_BF16)
                static_cast<uint16_t *>(data)[offset] =
                    dtype == ASSAY_F16 ? narrow_pair<ASSAY_F16>(sum, 0) : narrow_pair<ASSAY_BF16>(sum, 0);
            else
                static_cast<float *>(data)[offset] = sum;
        }
    }

    // The loop over the boxes stays a loop, to keep the code short, so it picks their registers by branches.
    template <class Shape>
    DEVICE void store_floats(const group_sums<Shape::COLUMNS> &sums, char *buffers, int4 corner, int rows, int columns,
                             bool by_engine) const {
        constexpr int WIDTH = LINE_BYTES / sizeof(float);
        int lane = threadIdx.x % 32;
#pragma unroll 1
        for (int box = 0; box * WIDTH < columns; box++, corner.x += WIDTH) {
            char *buffer = free_buffer<Shape>(buffers, box);
#pragma unroll
            for (int each = 0; each * WIDTH < Shape::COLUMNS; each++)
                if (each == box)
#pragma unroll
                    for (int i = 0; i < WIDTH / 4; i++) {
                        int piece = each * WIDTH / 8 + i / 2, line = lane / 4 + i % 2 * 8;
                        int byte = i / 2 * 32 + lane % 4 * 8;
                        if (piece < Shape::COLUMNS / 8)
                            store_shared(buffer + line * LINE_BYTES + (byte ^ lane / 4 * 16), sums[piece][i % 2 * 2],
                                         sums[piece][i % 2 * 2 + 1]);
                    }
            __syncwarp();
            // The engine's box must not reach into the next tile.
            if (by_engine && (box + 1) * WIDTH <= Shape::COLUMNS)
                store_by_engine(buffer, corner);
            else
                store_by_lanes(buffer, corner, rows, min(columns - box * WIDTH, WIDTH));
        }
    }

    // Stores the rows of this thread's warp as they are, through that warp's buffers.
    template <class Shape>
    DEVICE void store_matrix(const group_sums<Shape::COLUMNS> &sums, char *buffers, const product_extents &size,
                             const tile &at) const {
        int row = at.row + warp_row(), rows = min(at.end_row - row, WARP_ROWS);
        int4 corner =
            make_int4(at.column, row, matrix_strides[0] ? at.matrix.x : 0, matrix_strides[1] ? at.matrix.y : 0);
        int columns = min(size.columns - at.column, Shape::COLUMNS);
        // The engine stops at the end of the matrix, but not at that of a group.
        bool by_engine = is_mapped && (rows == WARP_ROWS || at.end_row == size.rows);
        if (by_engine && dtype == ASSAY_BF16)
            store_halves<Shape, ASSAY_BF16>(sums, buffers, corner, rows, columns);
        else if (by_engine && dtype == ASSAY_F16)
            store_halves<Shape, ASSAY_F16>(sums, buffers, corner, rows, columns);
        else
            store_floats<Shape>(sums, buffers, corner, rows, columns, by_engine);
    }

    template <class Shape>
    DEVICE void store(group_sums<Shape::COLUMNS> &sums, char *buffers, const product_extents &size,
                      const tile &at) const {
        if (column_scale.data || column_bias.data || row_bias.data)
            scale_and_add(sums, reinterpret_cast<float2 *>(buffers), size, at);
        store_matrix<Shape>(sums, buffers, size, at);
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
    made.is_mapped = int64_t{size.columns} * bytes % 16 == 0 && cut.columns >= 32 &&
                     map_tensor(&made.map, out->data, bytes,
                                {{size.columns, column_stride, LINE_BYTES / bytes},
                                 {size.rows, row_stride, WARP_ROWS},
                                 {inner_stride ? size.inner_matrices : 1, inner_stride, 1},
                                 {outer_stride ? size.matrices / size.inner_matrices : 1, outer_stride, 1}});
    return made;
}

#endif
