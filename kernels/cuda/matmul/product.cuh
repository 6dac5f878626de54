// Hopper's product, which the matmuls and the convolution share. A block stays on its multiprocessor and makes one tile
// after another. Each group of four warps sums 64 rows with wgmma, and a warp for each factor fills the ring of stages,
// also across the end of a tile. Where tiles are too few for the card, the blocks of a cluster split the terms of one,
// and add their sums through each other's shared memory in a fixed order. tiling.cu chooses among all this.
//
// A factor says how its lines reach a stage:
//   map, MAY_PAIR, bytes       its tensor map, whether b can serve a pair, and how much of it a stage gets
//   reader(tile, first_line)   gives a function of (to, step, barrier), which starts the copies of each step in turn
//   bytes_of_step              may be overloaded for it, if its tiles differ in how much they fetch
// Terms say how stages become sums:
//   sum                        float or int32_t
//   SPARE_REGISTERS            that they need beside the sums
//   add_steps(sums, ring, tile), and for int32_t also finish(floats, sums, tile)
#ifndef KERNELS_CUDA_MATMUL_PRODUCT_CUH
#define KERNELS_CUDA_MATMUL_PRODUCT_CUH

#include "cuda/kernels.h"
#include "output.cuh"
#include "tiling.h"

template <class A, class B, class Terms, class Output = tile_output> struct product {
    A a;
    B b;
    Output out;
    Terms terms;
    product_extents size;
    tiling cut;
    bool follows_repack; // the kernel before it is the call's own, and makes a factor
    bool only_b_is_repacked;
};

// Leaves the stage whose products have just started, and releases the one before, once its own have ended.
template <class Sums, class Ring> DEVICE void leave_stage(Sums &sums, Ring &ring, int step, int &previous) {
    wait_for_products<1>(sums);
    if (step > 0)
        ring.release(previous);
    previous = ring.at;
    ring.advance();
}

// Sums a tile's steps, with one step's products under way while the next is awaited.
template <assay_dtype Dtype, bool AAlongK, bool BAlongK, class Sums, class Shape>
DEVICE void add_plain_steps(Sums &sums, stage_ring<Shape> &ring, int steps) {
    int own_rows = group_in_block() * BOX_BYTES, previous = 0;
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        ring.wait_until_filled();
        start_products<Dtype, AAlongK, BAlongK>(sums, describe(ring.a() + own_rows, BOX_BYTES),
                                                describe(ring.b(), BOX_BYTES), step > 0);
        leave_stage(sums, ring, step, previous);
    }
    wait_for_products<0>(sums);
    ring.release(previous);
}

// Terms of f16 or bf16. One kernel has the loops of all forms, since they are a small part of its code.
struct half_terms {
    using sum = float;
    static constexpr int SPARE_REGISTERS = 0;
    bool is_f16, a_along_k, b_along_k;

    template <assay_dtype Dtype, class Sums, class Ring> DEVICE void add_as(Sums &sums, Ring &ring, int steps) const {
        if (a_along_k && b_along_k)
            add_plain_steps<Dtype, true, true>(sums, ring, steps);
        else if (a_along_k)
            add_plain_steps<Dtype, true, false>(sums, ring, steps);
        else if (b_along_k)
            add_plain_steps<Dtype, false, true>(sums, ring, steps);
        else
            add_plain_steps<Dtype, false, false>(sums, ring, steps);
    }

    template <class Sums, class Ring> DEVICE void add_steps(Sums &sums, Ring &ring, const tile &at) const {
        if (is_f16)
            add_as<ASSAY_F16>(sums, ring, at.steps);
        else
            add_as<ASSAY_BF16>(sums, ring, at.steps);
    }
};

template <class Shape, class Work, class Visit> DEVICE void for_each_tile(const Work &work, Visit visit) {
    int2 cluster = cluster_in_grid();
    tile at;
    for (int index = cluster.x; work.size.template locate<Shape>(work.cut, index, &at); index += cluster.y) {
        visit(at);
        __syncwarp();
    }
}

template <class Factor> DEVICE int bytes_of_step(const Factor &factor, int) {
    return factor.bytes;
}

template <class Shape, class Work, class Factor>
DEVICE void fetch_factor(const Work &work, const Factor &factor, bool is_b, stage_ring<Shape> ring) {
    if (work.follows_repack && (is_b || !work.only_b_is_repacked))
        wait_for_kernel_before();
    int offset = is_b ? Shape::ROWS * LINE_BYTES : 0;
    for_each_tile<Shape>(work, [&](const tile &at) {
        if (!is_elected())
            return;
        int first_line = is_b ? at.column : at.row, bytes = bytes_of_step(factor, first_line);
        auto fetch = factor.reader(at, first_line);
#pragma unroll 1
        for (int step = at.first_step; step < at.first_step + at.steps; step++, ring.advance()) {
            stage_barriers &stage = ring.barriers[ring.at];
            stage.drained.wait(ring.parity ^ 1);
            stage.filled.arrive_and_announce(bytes);
            fetch(ring.a() + offset, step, &stage.filled);
        }
    });
}

// Each warp's rows are totalled by one block of the cluster, for which it is true. The others leave their sums in the
// ring, which has no further use, since a launch with splits has a cluster for each tile.
template <class Shape, class Sum>
DEVICE bool add_splits(Sum (&sums)[Shape::COLUMNS / 8][4], char *stages, int splits, bool has_rows) {
    struct alignas(16) piece {
        Sum of[4];
    };
    constexpr int THREADS = 32 * Shape::WARPS, PIECES = Shape::COLUMNS / 8;
    piece *left = reinterpret_cast<piece *>(stages) + threadIdx.x;
    int own = rank_in_cluster();
    bool totals = warp_in_block() % splits == own;
    sync_named(1, THREADS);
    if (has_rows && !totals)
#pragma unroll
        for (int i = 0; i < PIECES; i++)
            left[i * THREADS] = {{sums[i][0], sums[i][1], sums[i][2], sums[i][3]}};
    sync_cluster();
#pragma unroll 1
    for (int other = 1; has_rows && totals && other < splits; other++) {
        const piece *theirs = in_block(left, own + other - (own + other < splits ? 0 : splits));
#pragma unroll
        for (int i = 0; i < PIECES; i++) {
            piece part = theirs[i * THREADS];
#pragma unroll
            for (int j = 0; j < 4; j++)
                sums[i][j] += part.of[j];
        }
    }
    return totals;
}

template <class Shape, class Work> DEVICE void make_tiles(const Work &work, stage_ring<Shape> ring, char *results) {
    using sum = typename decltype(work.terms)::sum;
    char *buffers = results + warp_in_block() * Shape::BUFFERS * RESULT_BYTES;
    for_each_tile<Shape>(work, [&](const tile &at) {
        group_sums<Shape::COLUMNS, sum> sums = {};
        if (at.row + group_in_block() * GROUP_ROWS < at.end_row)
            work.terms.add_steps(sums, ring, at);
        else
            for (int step = 0; step < at.steps; step++, ring.advance()) {
                ring.wait_until_filled();
                __syncwarp();
                ring.release(ring.at);
            }
        bool stores = at.row + warp_row() < at.end_row;
        if (work.cut.splits > 1)
            stores &= add_splits<Shape>(sums, ring.stages, work.cut.splits, stores);
        if (!stores)
            return;
        if constexpr (std::is_same_v<sum, float>) {
            work.out.template store<Shape>(sums, buffers, work.size, at);
        } else {
            group_sums<Shape::COLUMNS> finished;
            work.terms.finish(finished, sums, at);
            work.out.template store<Shape>(finished, buffers, work.size, at);
        }
    });
    wait_for_stores<0>();
    // The cluster's other blocks may still use this one's shared memory.
    if (work.cut.pair * work.cut.splits > 1)
        meet_cluster();
}

// Beside two groups a thread can have 168 registers. For more, the fetching warps come as a whole group, which gives
// up most of its own.
template <class Shape, class Terms>
constexpr bool MOVES_REGISTERS = Shape::GROUPS == 2 && Shape::COLUMNS / 2 + Terms::SPARE_REGISTERS > 128;
template <class Shape, class Terms>
constexpr int PRODUCT_THREADS = 32 * Shape::WARPS + (MOVES_REGISTERS<Shape, Terms> ? GROUP_THREADS : 64);

template <class Shape, class Work, class Terms = decltype(Work::terms)>
__global__ void __launch_bounds__(PRODUCT_THREADS<Shape, Terms>, Shape::RESIDENT)
    multiply_tiles(const __grid_constant__ Work work) {
    // The swizzle repeats every 1024 bytes of the address.
    extern __shared__ __align__(1024) char results[];
    char *stages = results + Shape::WARPS * Shape::BUFFERS * RESULT_BYTES;
    stage_ring<Shape> ring = {stages, reinterpret_cast<stage_barriers *>(stages + work.cut.stages * Shape::STAGE_BYTES),
                              work.cut.stages, work.cut.pair};
    if (threadIdx.x < ring.count) {
        ring.barriers[threadIdx.x].filled.start(2);
        ring.barriers[threadIdx.x].drained.start(ring.pair * Shape::WARPS);
    } else if (threadIdx.x == 32) {
        prefetch_map(work.a.map);
        prefetch_map(work.b.map);
        if (work.out.is_mapped)
            prefetch_map(work.out.map);
    }
    if (ring.pair > 1)
        meet_cluster();
    else
        __syncthreads();
    if (group_in_block() == Shape::GROUPS) {
        if constexpr (MOVES_REGISTERS<Shape, Terms>)
            lower_registers<40>();
        int factor = warp_in_block() - Shape::WARPS;
        if (factor == 0)
            fetch_factor(work, work.a, false, ring);
        else if (factor == 1)
            fetch_factor(work, work.b, true, ring);
    } else {
        if constexpr (MOVES_REGISTERS<Shape, Terms>)
            raise_registers<232>();
        make_tiles(work, ring, results);
    }
}

// Multiplies in the best of these shapes of tile. The caller has set `size` and `terms`. `describe` sets the factors
// and the output for `cut`, or is false if it cannot. With `launches` false, it only makes sure that all this works.
template <class... Shapes, class Work, class Describe>
assay_status multiply(const assay_call *call, Work &work, bool launches, assay_error *error, Describe describe) {
    static const std::vector<tile_kernel> kernels = {{reinterpret_cast<const void *>(multiply_tiles<Shapes, Work>),
                                                      PRODUCT_THREADS<Shapes, decltype(Work::terms)>, Shapes::ROWS,
                                                      Shapes::COLUMNS, Shapes::RESIDENT, Shapes::STAGE_BYTES,
                                                      Shapes::WARPS * Shapes::BUFFERS * RESULT_BYTES}...};
    if (!launches)
        if (assay_status status = require_tile_kernels(kernels, error))
            return status;
    tile_launch chosen = choose_tiling(call, kernels, work.size, work.b.MAY_PAIR);
    work.cut = chosen.cut;
    if (!describe())
        return assay_fail(error, ASSAY_UNSUPPORTED, "the copy engine cannot take these operands");
    return launches ? launch_tiles(call, chosen, &work, work.follows_repack, error) : ASSAY_OK;
}

#endif
