// The tiled matrix product that matmul and conv2d share. They differ only in how they read the second factor.
//
// A block of 16 by 16 threads makes a square tile of the output. Each thread keeps 4x4 sums, or in a large tile four
// such quads 64 apart, so that it reads shared memory in whole vectors without bank conflicts and does 16 multiply-adds
// per read. A step takes 1024 elements of each factor, four a thread, and they travel through registers into the other
// of two shared buffers while the present one is used: one barrier a step. When the tiles are too few to fill the
// device, the terms are split into shares, and a second kernel adds these in a fixed order.
#ifndef KERNELS_HIP_PRODUCT_H
#define KERNELS_HIP_PRODUCT_H

#include "product_output.h"

constexpr int SMALL_TILE = 64, LARGE_TILE = 128;
template <int side> constexpr int tile_depth = BLOCK *QUAD / side;

// Where a thread's four elements go in a step's panel: from this line and term on, along the one or the other.
struct panel_place {
    int line, term;
    bool along_terms;
};

// A factor with strides. Its lines are the rows of a, or the columns of b.
template <class Bits> struct matrix_factor {
    const Bits *data;
    int64_t lines, line_stride, term_stride;
    bool along_terms;

    template <int side> struct reader {
        panel_place place;
        const Bits *next;
        int lines_left;
        bool in_vectors;

        DEVICE reader(const matrix_factor &factor, int64_t offset, int64_t first_line, int64_t first_term) {
            constexpr int down = tile_depth<side> / QUAD, across = side / QUAD;
            int thread = threadIdx.x;
            place = factor.along_terms ? panel_place{thread / down, thread % down * QUAD, true}
                                       : panel_place{thread % across * QUAD, thread / across, false};
            int64_t line = first_line + place.line;
            next = factor.data + offset + line * factor.line_stride + (first_term + place.term) * factor.term_stride;
            lines_left = at_most(QUAD, factor.lines - line);
            // A step is a multiple of four terms, so it keeps the alignment.
            in_vectors = pack<Bits, QUAD>::is_vector(next, step(factor), count(tile_depth<side>));
        }

        static DEVICE int64_t step(const matrix_factor &factor) {
            return factor.along_terms ? factor.term_stride : factor.line_stride;
        }

        DEVICE int count(int terms) const {
            if (place.along_terms)
                return lines_left > 0 ? at_most(QUAD, terms - place.term) : 0;
            return place.term < terms ? lines_left : 0;
        }

        // Reads a step of which `terms` exist, and moves on.
        DEVICE pack<Bits, QUAD> read(const matrix_factor &factor, int terms) {
            const Bits *first = next;
            next += tile_depth<side> * factor.term_stride;
            if (in_vectors && terms == tile_depth<side>)
                return *aligned_as<pack<Bits, QUAD>>(first);
            return pack<Bits, QUAD>::gather(first, step(factor), count(terms));
        }
    };
};

template <class Bits>
matrix_factor<Bits> matrix_factor_of(const void *data, int64_t lines, int64_t line_stride, int64_t term_stride) {
    return {static_cast<const Bits *>(data), lines, line_stride, term_stride,
            std::abs(term_stride) <= std::abs(line_stride) || lines == 1};
}

struct product_plan {
    int64_t m, n, k, batches;
    int side;
    divisor tiles_down, tiles_across, shares;
    int64_t share_terms, blocks;

    size_t workspace_bytes(assay_dtype dtype) const {
        size_t sum_bytes = dtype == ASSAY_F64 || dtype == ASSAY_I64 ? 8 : 4;
        return shares.value > 1 ? shares.value * batches * m * n * sum_bytes : 0;
    }
};

inline product_plan product_plan_of(const assay_call *call, int64_t batches, int64_t m, int64_t n, int64_t k) {
    auto tiles = [&](int side) { return batches * divide_up(m, side) * divide_up(n, side); };
    int64_t processors = call->device->processors;
    bool large = call->dtype == ASSAY_F32 && std::min(m, n) > SMALL_TILE && tiles(LARGE_TILE) >= processors;
    int side = large ? LARGE_TILE : SMALL_TILE;
    // A share of fewer than 128 terms saves less than the second launch costs.
    int64_t shares = std::max<int64_t>(std::min(3 * processors / std::max<int64_t>(tiles(side), 1), k / 128), 1);
    shares = large ? 1 : shares;
    int64_t share_terms = divide_up(divide_up(k, shares), tile_depth<SMALL_TILE>) * tile_depth<SMALL_TILE>;
    return {m,
            n,
            k,
            batches,
            side,
            divisor_of(divide_up(m, side)),
            divisor_of(divide_up(n, side)),
            divisor_of(shares),
            share_terms,
            tiles(side) * shares};
}

// One step of one factor in shared memory. The spare quad spreads the stores along the terms over the banks.
template <class Format, int side> struct panel {
    quad<typename Format::wide> quads[tile_depth<side>][side / QUAD + 1];

    DEVICE void put(panel_place place, pack<typename Format::bits, QUAD> loaded) {
        quad<typename Format::wide> values;
#pragma unroll
        for (int i = 0; i < QUAD; i++)
            values.of[i] = Format::widen(loaded.get(i));
        unsigned line = place.line;
        if (place.along_terms) {
#pragma unroll
            for (int i = 0; i < QUAD; i++)
                quads[place.term + i][line / QUAD].of[line % QUAD] = values.of[i];
        } else {
            quads[place.term][line / QUAD] = values;
        }
    }
};

template <class Wide> DEVICE void add_outer_product(quad<Wide> *sums, const quad<Wide> &a, const quad<Wide> &b) {
#pragma unroll
    for (int i = 0; i < QUAD; i++)
#pragma unroll
        for (int j = 0; j < QUAD; j++)
            if constexpr (std::is_integral_v<Wide>)
                sums[i].of[j] = plus(sums[i].of[j], times(a.of[i], b.of[j]));
            else
                sums[i].of[j] = multiply_add(a.of[i], b.of[j], sums[i].of[j]);
}

// Adds one step to the sums of the thread whose first quad is `down` and `across` quads into the tile.
template <class Format, int side, int quads, class Wide>
DEVICE void add_step(quad<Wide> (&sums)[quads * quads][QUAD], const panel<Format, side> &a,
                     const panel<Format, side> &b, int down, int across) {
#pragma unroll
    for (int term = 0; term < tile_depth<side>; term++) {
        quad<Wide> from_a[quads], from_b[quads];
#pragma unroll
        for (int i = 0; i < quads; i++) {
            from_a[i] = a.quads[term][down + i * SMALL_TILE / QUAD];
            from_b[i] = b.quads[term][across + i * SMALL_TILE / QUAD];
        }
#pragma unroll
        for (int i = 0; i < quads * quads; i++)
            add_outer_product(sums[i], from_a[i / quads], from_b[i % quads]);
    }
}

// A launch covers one block for each tile and share, from `first_block` on.
template <class Format, int side, class Second>
__global__ void LAUNCH_BOUNDS(BLOCK, side == SMALL_TILE && sizeof(typename Format::wide) == 4 ? 3 : 2)
    product_kernel(product_plan plan, int64_t first_block, product_output<Format> out,
                   matrix_factor<typename Format::bits> a, Second b) {
    constexpr int depth = tile_depth<side>, quads = side / SMALL_TILE;
    auto &panels = block_shared<panel<Format, side>[2][2]>();
    division column = plan.tiles_across.divide(first_block + blockIdx.x), row = plan.tiles_down.divide(column.quotient);
    division layer = plan.shares.divide(row.quotient);
    offsets<4> batch = out.batches.locate(layer.quotient);
    int64_t first_row = row.remainder * side, first_column = column.remainder * side;
    int64_t first_term = layer.remainder * plan.share_terms, left = smaller(plan.share_terms, plan.k - first_term);
    typename decltype(a)::template reader<side> a_reader(a, batch.of[PRODUCT_A], first_row, first_term);
    typename Second::template reader<side> b_reader(b, batch.of[PRODUCT_B], first_column, first_term);

    // 32 neighbouring threads cover 4 by 8 quads.
    int down = threadIdx.x / 8 % 4 + threadIdx.x / 64 * 4, across = threadIdx.x % 8 + threadIdx.x / 32 % 2 * 8;
    quad<typename Format::wide> sums[quads * quads][QUAD] = {};
    auto from_a = a_reader.read(a, at_most(depth, left)), from_b = b_reader.read(b, at_most(depth, left));
    for (int buffer = 0; left > 0; buffer ^= 1) {
        panels[buffer][0].put(a_reader.place, from_a);
        panels[buffer][1].put(b_reader.place, from_b);
        __syncthreads();
        left -= depth;
        int terms = at_most(depth, left);
        from_a = a_reader.read(a, terms);
        from_b = b_reader.read(b, terms);
        add_step<Format, side, quads>(sums, panels[buffer][0], panels[buffer][1], down, across);
    }

#pragma unroll
    for (int i = 0; i < quads * quads; i++) {
        int64_t own_row = first_row + i / quads * SMALL_TILE + down * QUAD;
        int64_t own_column = first_column + i % quads * SMALL_TILE + across * QUAD;
        if (side == SMALL_TILE && plan.shares.value > 1)
            out.store_partials(row.quotient, own_row, own_column, sums[i]);
        else
            out.store_quads(batch, own_row, own_column, sums[i]);
    }
}

// A thread for each output. Terms are only split when the outputs are few, so one grid covers them.
template <class Format>
static __global__ void __launch_bounds__(BLOCK)
    add_shares_kernel(product_plan plan, divisor rows, divisor columns, product_output<Format> out) {
    division column = columns.divide(thread_in_grid()), row = rows.divide(column.quotient);
    if (row.quotient >= plan.batches)
        return;
    offsets<4> batch = out.batches.locate(row.quotient);
    auto sum = out.bias_of(batch, row.remainder);
    const auto *first = out.partials + (row.quotient * plan.shares.value * plan.m + row.remainder) * plan.n;
#pragma unroll 4
    for (int64_t share = 0; share < plan.shares.value; share++)
        sum = plus(sum, first[share * plan.m * plan.n + column.remainder]);
    out.store(batch.of[PRODUCT_OUT] + row.remainder * out.row_stride + out.columns.locate(column.remainder).of[0], sum);
}

template <class Format, class Second>
void launch_product(void *stream, const product_plan &plan, const product_output<Format> &out,
                    const matrix_factor<typename Format::bits> &a, const Second &b) {
    auto kernel = product_kernel<Format, SMALL_TILE, Second>;
    if constexpr (Format::dtype == ASSAY_F32)
        kernel = plan.side == LARGE_TILE ? product_kernel<Format, LARGE_TILE, Second> : kernel;
    for (int64_t first = 0; first < plan.blocks; first += grid_of(plan.blocks).x)
        launch(stream, kernel, grid_of(plan.blocks - first), BLOCK, plan, first, out, a, b);
    if (plan.shares.value > 1 && plan.blocks > 0)
        launch(stream, add_shares_kernel<Format>, dim3(divide_up(plan.batches * plan.m * plan.n, BLOCK)), BLOCK, plan,
               divisor_of(plan.m), divisor_of(plan.n), out);
}

#endif
