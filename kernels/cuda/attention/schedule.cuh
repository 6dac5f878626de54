// Which tile of the scores a block makes next. A tile is some rows of one head, and the columns that those see, in
// steps. Rows are queries and columns keys, or the reverse for the gradients of k and v.
#ifndef KERNELS_CUDA_ATTENTION_SCHEDULE_CUH
#define KERNELS_CUDA_ATTENTION_SCHEDULE_CUH

#include "common/attention.h"
#include "fragments.cuh"
#include "hip/nest.h"

// Row i sees the columns from i + low to i + high.
struct band {
    int rows, columns, low, high;

    // Sets to -inf the scores that a warp's rows do not see. Most steps have none.
    template <int Pieces> DEVICE void hide(float (&scores)[Pieces][4], int first_row, int first_column) const {
        int row = first_row + threadIdx.x % 32 / 4, column = first_column + threadIdx.x % 4 * 2;
        if (first_column + 8 * Pieces > min(first_row + high + 1, columns)) {
            int ends[] = {min(row + high + 1, columns) - column, min(row + 8 + high + 1, columns) - column};
#pragma unroll
            for (int i = 0; i < 4 * Pieces; i++)
                if (i / 4 * 8 + i % 2 >= ends[i % 4 / 2])
                    scores[i / 4][i % 4] = -INFINITY;
        }
        if (first_column < first_row + WARP_ROWS - 1 + low) {
#pragma unroll
            for (int i = 0; i < 4 * Pieces; i++)
                if (i / 4 * 8 + i % 2 - i % 4 / 2 * 8 < row + low - column)
                    scores[i / 4][i % 4] = -INFINITY;
        }
    }
};

inline band band_of_queries(const attention_geometry &shape) {
    return {int(shape.queries), int(shape.keys), int(shape.low), int(shape.high)};
}

inline band band_of_keys(const attention_geometry &shape) {
    return {int(shape.keys), int(shape.queries), int(-shape.high), int(-shape.low)};
}

struct tile {
    int batch, head, first_row, first_column;
    int steps; // at least one, even if the rows see nothing; 0 says that no tile is left
};

// Tells the compiler that the loops and branches over this tile are the same in all lanes.
DEVICE tile same_in_warp(const tile &own) {
    return {own.batch, own.head, __shfl_sync(~0U, own.first_row, 0), __shfl_sync(~0U, own.first_column, 0),
            __shfl_sync(~0U, own.steps, 0)};
}

// Blocks stay on their multiprocessors and take tiles from a counter, since tiles differ in length. The heads go in
// sections whose columns fit in L2, and in each section the longest tiles go first.
struct schedule {
    band seen;
    int heads, all_heads, section_heads, row_tiles, tiles;
    bool later_rows_see_more;
    int *taken; // starts at 0

    template <int Rows, int Columns> DEVICE tile tile_at(int number) const {
        if (number >= tiles)
            return {};
        int first_head = number / (section_heads * row_tiles) * section_heads, place = number - first_head * row_tiles;
        int heads_here = min(section_heads, all_heads - first_head), head = first_head + place % heads_here;
        int first_row = (later_rows_see_more ? row_tiles - 1 - place / heads_here : place / heads_here) * Rows;
        int first = min(max(first_row + seen.low, 0), seen.columns - 1) / 16 * 16;
        int end = min(min(first_row + Rows, seen.rows) + seen.high, seen.columns);
        return {head / heads, head % heads, first_row, first, max((end - first + Columns - 1) / Columns, 1)};
    }

    // The first `given` tiles are not counted. Where those are all, the counter is not touched.
    DEVICE int take_number(int given) const { return tiles > given ? given + atomicAdd(taken, 1) : tiles; }
};

// `head_bytes` is what the columns of one head take, less what it shares with others.
inline schedule schedule_of(band seen, int batches, int heads, int tile_rows, int64_t head_bytes, int *taken) {
    constexpr int64_t SECTION_BYTES = 16 << 20;
    int row_tiles = divide_up(seen.rows, tile_rows), all_heads = batches * heads;
    int sections = std::min<int64_t>(divide_up(all_heads * head_bytes, SECTION_BYTES), all_heads);
    auto seen_by = [&](int row) { return std::min(row + seen.high + 1, seen.columns) - std::max(row + seen.low, 0); };
    return {seen,
            heads,
            all_heads,
            int(divide_up(all_heads, std::max(sections, 1))),
            row_tiles,
            all_heads * row_tiles,
            seen_by(seen.rows - 1) > seen_by(0),
            taken};
}

#endif
