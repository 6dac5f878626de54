// attention on Hopper, with wgmma and the tensor copy engine. A block makes a tile of queries, 64 for each of its
// groups, in steps of 128 keys, which one more thread keeps coming. The softmax of a step takes at least half as long
// as its two products, so it hides behind them twice over: a group weighs one step's scores while the tensor cores add
// the values of the step before, also across the end of a tile, and the groups take turns to start their products.
#include "pipeline.cuh"

#include <float.h>

namespace {

constexpr int KEYS = 128;

// Heads of 64 halve the products but not the softmax, and leave the registers for a third group to fill the gaps.
template <int Head> struct tiling {
    static constexpr int GROUPS = Head == 64 ? 3 : 2, SLOTS = Head == 64 ? 6 : 4;
    static constexpr int FETCHING_REGISTERS = Head == 64 ? 32 : 40, COMPUTING_REGISTERS = Head == 64 ? 160 : 232;
    static constexpr int ROWS = GROUPS * GROUP_ROWS, WARPS = 4 * GROUPS, THREADS = (GROUPS + 1) * GROUP_THREADS;
};

constexpr int Q_SLOTS = 2;

template <int Head> struct shared_memory {
    head_rows<tiling<Head>::ROWS, Head> q[Q_SLOTS];
    head_rows<KEYS, Head> keys[tiling<Head>::SLOTS]; // of k and of v in turn
    head_rows<WARP_ROWS, Head> results[tiling<Head>::WARPS];
    tile tiles[Q_SLOTS];
    ring_barriers<Q_SLOTS> q_ring;
    ring_barriers<tiling<Head>::SLOTS> key_ring;
    volatile float unread[32 * tiling<Head>::WARPS];
};

struct problem {
    CUtensorMap q, k, v, out;
    schedule order;
    attention_operand sinks, lse;
    int group;
    float to_cap; // from a product to the argument of the softcap's tanh, or 0 for none
    float scale;  // from the product or that tanh to an exponent of 2
};

// In the order of their use, in which a step's rows of v follow the next step's rows of k.
template <int Head> DEVICE void fetch_tiles(const problem &work, shared_memory<Head> &shared) {
    cursor<Q_SLOTS> q_cursor;
    cursor<tiling<Head>::SLOTS> key_cursor;
    auto fetch_keys = [&](const CUtensorMap &map, int3 place) {
        int slot = shared.key_ring.next_drained(key_cursor);
        shared.key_ring.filled[slot].arrive_and_announce(sizeof shared.keys[slot]);
        shared.keys[slot].fetch(map, place.x, place.y, place.z, &shared.key_ring.filled[slot]);
    };
    int3 last = {-1};
    for (int number = blockIdx.x;; number = work.order.take_number(gridDim.x)) {
        tile next = work.order.tile_at<tiling<Head>::ROWS, KEYS>(number);
        int slot = shared.q_ring.next_drained(q_cursor);
        shared.tiles[slot] = next;
        shared.q_ring.filled[slot].arrive_and_announce(next.steps ? sizeof shared.q[slot] : 0);
        if (!next.steps)
            break;
        shared.q[slot].fetch(work.q, next.batch, next.head, next.first_row, &shared.q_ring.filled[slot]);
        int3 place = make_int3(next.batch, next.head / work.group, next.first_column);
#pragma unroll 1
        for (int step = 0; step < next.steps; step++, place.z += KEYS) {
            fetch_keys(work.k, place);
            if (last.x >= 0)
                fetch_keys(work.v, last);
            last = place;
        }
    }
    fetch_keys(work.v, last);
}

// The softmax so far of a lane's two rows. Each weight is 2 to the power of its scaled score less `top`, which
// starts finite so that no difference is one of two infinities.
struct running_softmax {
    // Weights may reach 2^8, well within f16, before the top is raised. So the sums seldom have to shrink.
    static constexpr float SLACK = 8;
    float tops[2] = {-FLT_MAX, -FLT_MAX}, totals[2] = {};

    // Turns scores into weights, and gives the factors that the earlier sums need.
    template <int Pieces> DEVICE void weigh(float (&scores)[Pieces][4], float scale, float (&kept)[2]) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float largest = scale * largest_in_row(scores, half);
            float top = largest > tops[half] + SLACK ? largest : tops[half];
            kept[half] = quick_exp2(tops[half] - top);
            tops[half] = top;
        }
        float added[2];
#pragma unroll
        for (int i = 0; i < 4 * Pieces; i++) {
            float &score = scores[i / 4][i % 4];
            score = quick_exp2(fmaf(score, scale, -tops[i % 4 / 2]));
            added[i % 4 / 2] = i == 0 || i == 2 ? score : added[i % 4 / 2] + score;
        }
#pragma unroll
        for (int half = 0; half < 2; half++)
            totals[half] = fmaf(totals[half], kept[half], added[half]);
    }
};

template <class Format, int Head> struct computing_group {
    const problem &work;
    shared_memory<Head> &shared;
    int warp = warp_in_block(), group = warp / 4;
    cursor<Q_SLOTS> q_cursor;
    cursor<tiling<Head>::SLOTS> key_cursor;
    int q_slot;
    uint32_t weights[KEYS / 16][4];
    group_sums<KEYS> scores;
    group_sums<Head> sums;

    DEVICE tile take_tile() {
        q_slot = shared.q_ring.next_filled(q_cursor);
        return same_in_warp(shared.tiles[q_slot]);
    }

    DEVICE void pass_turn() const { arrive_named(1 + (group + 1) % tiling<Head>::GROUPS, 2 * GROUP_THREADS); }

    // Finds the weights of a step's keys while the tensor cores add the values of the step before. A block's first step
    // has no step before it, and starts a product that nobody reads, which spares a third copy of this code.
    DEVICE void take_step(const tile &own, int step, running_softmax &softmax, bool has_weights, bool adds,
                          float (&kept)[2]) {
        int k_slot = shared.key_ring.next_filled(key_cursor);
        sync_named(1 + group, 2 * GROUP_THREADS);
        start_row_products<Format>(scores, shared.q[q_slot], group * GROUP_ROWS, shared.keys[k_slot]);
        int v_slot = has_weights ? shared.key_ring.next_filled(key_cursor) : k_slot;
        start_weighted_sums<Format>(sums, weights, shared.keys[v_slot], adds);
        pass_turn();
        wait_for_products<1>(scores);
        if (has_weights)
            shared.key_ring.release(k_slot);
        if (step == own.steps - 1)
            shared.q_ring.release(q_slot);
        if (work.to_cap != 0)
#pragma unroll
            for (int i = 0; i < KEYS / 2; i++)
                scores[i / 4][i % 4] = tanhf(work.to_cap * scores[i / 4][i % 4]);
        work.order.seen.hide(scores, own.first_row + warp * WARP_ROWS, own.first_column + step * KEYS);
        softmax.weigh(scores, work.scale, kept);
        // Without a store that needs all the weights, ptxas would move the softmax below the wait.
        shared.unread[threadIdx.x] = softmax.totals[0] + softmax.totals[1];
        wait_for_products<0>(sums, weights);
        shared.key_ring.release(v_slot);
        narrow_pieces<Format>(scores, weights);
    }

    DEVICE void store_tile(const tile &own, const running_softmax &softmax) {
        int first_row = own.first_row + warp * WARP_ROWS;
        float sink = -INFINITY, factors[2];
        if (work.sinks.data)
            sink = LOG2_E * Format::widen(*row_at<uint16_t>(work.sinks, 0, own.head, 0));
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float top = fmaxf(softmax.tops[half], sink), kept = quick_exp2(softmax.tops[half] - top);
            float total = kept * quad_sum(softmax.totals[half]) + quick_exp2(sink - top);
            factors[half] = total == 0 ? 0 : __fdividef(kept, total);
            int row = first_row + threadIdx.x % 32 / 4 + 8 * half;
            if (work.lse.data && threadIdx.x % 4 == 0 && row < work.order.seen.rows)
                *row_at<float>(work.lse, own.batch, own.head, row) = LN_2 * (top + __log2f(total));
        }
        store_rows<Format>(work.out, own, first_row, sums, factors, shared.results[warp]);
    }

    DEVICE void make_tiles() {
        if (group == tiling<Head>::GROUPS - 1)
            pass_turn();
        tile last = {};
        running_softmax softmax;
        float kept[2];
        for (tile own = take_tile(); own.steps; last = own, own = take_tile()) {
            running_softmax finished = softmax;
            softmax = {};
            take_step(own, 0, softmax, last.steps > 0, last.steps > 1, kept);
            if (last.steps)
                store_tile(last, finished);
#pragma unroll 1
            for (int step = 1; step < own.steps; step++) {
                take_step(own, step, softmax, true, step > 1, kept);
                shrink_rows(sums, kept);
            }
        }
        start_weighted_sums<Format>(sums, weights, shared.keys[shared.key_ring.next_filled(key_cursor)],
                                    last.steps > 1);
        wait_for_products<0>(sums);
        store_tile(last, softmax);
        wait_for_stores<0>();
    }
};

template <class Format, int Head>
__global__ void __launch_bounds__(tiling<Head>::THREADS, 1) attend(const __grid_constant__ problem work) {
    extern __shared__ __align__(1024) char bytes[];
    auto &shared = *reinterpret_cast<shared_memory<Head> *>(bytes);
    if (threadIdx.x == 0) {
        shared.q_ring.start(tiling<Head>::WARPS);
        shared.key_ring.start(tiling<Head>::WARPS);
    }
    __syncthreads();
    if (group_in_block() == tiling<Head>::GROUPS) {
        lower_registers<tiling<Head>::FETCHING_REGISTERS>();
        if (warp_in_block() == tiling<Head>::WARPS && is_elected())
            fetch_tiles(work, shared);
    } else {
        raise_registers<tiling<Head>::COMPUTING_REGISTERS>();
        computing_group<Format, Head>{work, shared}.make_tiles();
    }
}

struct instance {
    void (*kernel)(problem);
    int threads, shared_bytes, rows;
};

template <class Format, int Head>
constexpr instance INSTANCE = {attend<Format, Head>, tiling<Head>::THREADS, sizeof(shared_memory<Head>),
                               tiling<Head>::ROWS};

instance instance_for(const assay_call *call) {
    if (has_narrow_heads(call))
        return call->dtype == ASSAY_F16 ? INSTANCE<f16, 64> : INSTANCE<bf16, 64>;
    return call->dtype == ASSAY_F16 ? INSTANCE<f16, 128> : INSTANCE<bf16, 128>;
}

bool problem_of(const assay_call *call, problem *work) {
    attention_geometry shape = attention_geometry_of(call);
    int rows = instance_for(call).rows;
    if (!suits_pipeline(shape) || !map_head_rows(&work->q, call->inputs[0], rows) ||
        !map_head_rows(&work->k, call->inputs[1], KEYS) || !map_head_rows(&work->v, call->inputs[2], KEYS) ||
        !map_head_rows(&work->out, call->outputs[0], WARP_ROWS))
        return false;
    work->order =
        schedule_of(band_of_queries(shape), shape.batches, shape.heads, rows,
                    2 * shape.keys * (shape.depth + shape.width) / shape.group, static_cast<int *>(call->workspace));
    work->sinks = shape.sinks;
    work->lse = shape.lse;
    work->group = shape.group;
    work->to_cap = shape.softcap == 0 ? 0 : shape.scale / shape.softcap;
    work->scale = (shape.softcap == 0 ? shape.scale : shape.softcap) * M_LOG2E;
    return true;
}

} // namespace

assay_status prepare_forward(const assay_call *call, assay_plan *plan, assay_error *error) {
    problem work;
    instance chosen = instance_for(call);
    if (!problem_of(call, &work))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes " PIPELINE_TAKES ", with no mask");
    plan->workspace_bytes = sizeof *work.order.taken;
    return require_hopper(chosen.kernel, chosen.shared_bytes, error);
}

assay_status run_forward(const assay_call *call, assay_error *error) {
    problem work;
    instance chosen = instance_for(call);
    problem_of(call, &work);
    auto stream = static_cast<cudaStream_t>(call->stream);
    int blocks = std::min<int>(work.order.tiles, call->device->processors);
    if (work.order.tiles > blocks)
        cudaMemsetAsync(work.order.taken, 0, sizeof *work.order.taken, stream);
    chosen.kernel<<<blocks, chosen.threads, chosen.shared_bytes, stream>>>(work);
    return launch_status(call, error);
}
