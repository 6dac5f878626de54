// What the forward and backward kernels for Hopper share: rows of a head in shared memory, the ring through which one
// thread fetches them for the groups that compute, the two kinds of product, and the way out for results.
#ifndef KERNELS_CUDA_ATTENTION_PIPELINE_CUH
#define KERNELS_CUDA_ATTENTION_PIPELINE_CUH

#include "attention.h"
#include "cuda/tensor_map.h"
#include "cuda/wgmma.cuh"
#include "hip/attention.h"
#include "schedule.cuh"

constexpr int LINE_COLUMNS = LINE_BYTES / 2;
constexpr float LOG2_E = 1.4426950408889634F, LN_2 = 0.6931471805599453F;

// One box for each 64 columns. The copy engine fills a narrower head with zeros, and so the rows past the last.
template <int Rows, int Head> struct alignas(1024) head_rows {
    static constexpr int BOX_BYTES = Rows * LINE_BYTES;
    char lines[Head / LINE_COLUMNS][Rows][LINE_BYTES];

    DEVICE void fetch(const CUtensorMap &map, int batch, int head, int first_row, phase_barrier *done) {
#pragma unroll
        for (int box = 0; box < Head / LINE_COLUMNS; box++)
            fetch_box(lines[box], map, make_int4(box * LINE_COLUMNS, first_row, head, batch), done);
    }

    // The row that this lane names, when its warp stores 16 columns of the first 16 rows as four matrices.
    DEVICE uint4 *matrix_row(int first_column) {
        int lane = threadIdx.x % 32, chunk = first_column % LINE_COLUMNS / 8 + lane / 16;
        return reinterpret_cast<uint4 *>(lines[first_column / LINE_COLUMNS][lane % 16]) + (chunk ^ lane % 8);
    }

    // As a factor of a sum over the head's columns: 16 of those, in the rows from `first_row` on.
    DEVICE descriptor columns(int first_column, int first_row = 0) const {
        return describe(lines[0][first_row])
            .after(first_column / LINE_COLUMNS * BOX_BYTES + first_column % LINE_COLUMNS * 2);
    }

    // As a factor of a sum over the rows: 16 of those.
    DEVICE descriptor rows(int first_row) const {
        return describe(lines, BOX_BYTES).after(first_row * LINE_BYTES);
    }
};

// Where a thread stands in a ring.
template <int Slots> struct cursor {
    int slot = 0, parity = 0;

    // Moves on, and returns where it stood.
    DEVICE cursor advance() {
        cursor before = *this;
        if (++slot == Slots)
            *this = {0, parity ^ 1};
        return before;
    }
};

template <int Slots> struct ring_barriers {
    phase_barrier filled[Slots], drained[Slots];

    DEVICE void start(int warps) {
        for (int slot = 0; slot < Slots; slot++) {
            filled[slot].start(1);
            drained[slot].start(warps);
        }
    }

    // Each of these two waits for the next slot, and returns it.
    DEVICE int next_drained(cursor<Slots> &at) {
        drained[at.slot].wait(at.parity ^ 1);
        return at.advance().slot;
    }

    DEVICE int next_filled(cursor<Slots> &at) {
        filled[at.slot].wait(at.parity);
        return at.advance().slot;
    }

    DEVICE void release(int slot) {
        if (threadIdx.x % 32 == 0)
            drained[slot].arrive();
    }
};

// Starts products = a b', for a group's rows of a.
template <class Format, int Rows, int Columns, int Head>
DEVICE void start_row_products(group_sums<Columns> &products, const head_rows<Rows, Head> &a, int first_row,
                               const head_rows<Columns, Head> &b) {
    begin_products(products);
#pragma unroll
    for (int column = 0; column < Head; column += 16)
        start_product<Format::dtype>(products, a.columns(column, first_row), b.columns(column), column > 0);
    commit_products();
}

// Starts sums = weights b + (adds ? sums : 0).
template <class Format, int Terms, int Head>
DEVICE void start_weighted_sums(group_sums<Head> &sums, uint32_t (&weights)[Terms / 16][4],
                                const head_rows<Terms, Head> &b, bool adds) {
    begin_products(sums, weights);
#pragma unroll
    for (int term = 0; term < Terms; term += 16)
        start_product<Format::dtype, false>(sums, weights[term / 16], b.rows(term), adds || term > 0);
    commit_products();
}

// A warp's rows leave through its own buffer and the copy engine, which stops where the tensor does.
template <class Format, int Head>
DEVICE void store_rows(const CUtensorMap &map, const tile &own, int first_row, const group_sums<Head> &sums,
                       const float (&factors)[2], head_rows<WARP_ROWS, Head> &buffer) {
    wait_for_stores<0>();
    __syncwarp();
#pragma unroll
    for (int column = 0; column < Head; column += 16) {
        uint32_t pairs[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float *two = sums[column / 8 + i / 2] + i % 2 * 2;
            pairs[i] = narrow_pair<Format::dtype>(two[0] * factors[i % 2], two[1] * factors[i % 2]);
        }
        store_matrices<false>(buffer.matrix_row(column), pairs);
    }
    publish_shared();
    __syncwarp();
    if (is_elected())
        for (int box = 0; box < Head / LINE_COLUMNS; box++)
            store_box(map, make_int4(box * LINE_COLUMNS, first_row, own.head, own.batch), buffer.lines[box]);
}

inline bool map_head_rows(CUtensorMap *map, const DLTensor *tensor, int box_rows) {
    const int64_t *extents = tensor->shape, *strides = tensor->strides;
    return extents[3] % 8 == 0 && map_tensor(map, tensor->data, 2,
                                             {{extents[3], strides[3], LINE_COLUMNS},
                                              {extents[2], strides[2], box_rows},
                                              {extents[1], strides[1], 1},
                                              {extents[0], strides[0], 1}});
}

#define PIPELINE_TAKES "heads of up to 128 in aligned rows and a positive scale"

// A hidden score is -inf before it is scaled, so the factors must stay positive in f32. Rows, columns and tiles are
// counted in 32 bits.
inline bool suits_pipeline(const attention_geometry &shape) {
    auto is_moderate = [](double factor) { return factor > 0x1p-40 && factor < 0x1p40; };
    int64_t longest = std::max(shape.queries, shape.keys);
    return !shape.mask.data && is_moderate(shape.scale) && (shape.softcap == 0 || is_moderate(shape.softcap)) &&
           std::max(shape.depth, shape.width) <= WIDEST_HEAD && longest < 1 << 28 &&
           shape.batches * shape.heads * divide_up(longest, GROUP_ROWS) < 1 << 29;
}

#endif
