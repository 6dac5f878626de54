// attention_backward on Hopper, with no atomics, so that every run gives the same bits. One kernel makes grad_q from
// tiles of 128 queries, and another grad_k and grad_v from tiles of 128 keys. Both work the weights out again, which
// takes seven products in place of five. They are one template, since the second sees the first's scores transposed: a
// block holds the rows of two operands (q and grad, or k and v), while those of the other two stream past. Two groups
// have 64 rows each, and the tensor cores work for one while the other weighs its scores.
#include "pipeline.cuh"

namespace {

enum { Q, K, V, OUT = 5, LSE, GRAD };
enum { GRAD_Q, GRAD_K, GRAD_V, GRAD_SINKS };
enum side { BY_QUERY, BY_KEY };

constexpr int GROUPS = 2, WARPS = 4 * GROUPS, TILE_ROWS = GROUPS * GROUP_ROWS, THREADS = (GROUPS + 1) * GROUP_THREADS;

// A query's lse as an exponent of 2, and the product of its out and its grad. Where it sees no key, or lies past the
// last query, the lse is +inf, which makes each weight 0.
struct alignas(8) summary {
    float lse, delta;
};

// With heads of 128, the sums of two gradients leave registers for only 64 columns of scores.
template <side Side, int Head> constexpr int STEP_COLUMNS = Side == BY_KEY &&Head == 128 ? 64 : 128;

// The factor of the scores, q or k, and that of their gradients, grad or v.
template <int Rows, int Head> struct factors { head_rows<Rows, Head> of_scores, of_products; };

template <side Side, int Head> struct shared_memory {
    static constexpr int SLOTS = Head == 64 ? 4 : Side == BY_KEY ? 3 : 2; // as many as fit
    factors<TILE_ROWS, Head> held;
    factors<STEP_COLUMNS<Side, Head>, Head> streamed[SLOTS];
    head_rows<WARP_ROWS, Head> results[WARPS];
    alignas(16) summary summaries[Side == BY_KEY ? SLOTS : 1][STEP_COLUMNS<Side, Head>];
    tile held_tile;
    ring_barriers<1> held_ring;
    ring_barriers<SLOTS> ring;
};

// Each head's are padded, so that no tile or step reaches the next head's.
struct summary_table {
    summary *data;
    int heads, pitch;

    DEVICE summary *at(int batch, int head, int query) const {
        return data + (int64_t{batch} * heads + head) * pitch + query;
    }
};

struct problem {
    CUtensorMap held[2], streamed[2], results[2];
    schedule order;
    summary_table summaries;
    int group;
    float scale;
};

constexpr int LANES = 8, QUERIES = BLOCK / LANES; // of a query, and of a block, in `summarise`

// It also clears the counters of tiles.
template <class Format>
__global__ void __launch_bounds__(BLOCK)
    summarise(attention_geometry shape, attention_operand grad, summary_table table, int *counters) {
    int blocks = table.pitch / QUERIES, batch = blockIdx.x / blocks / table.heads,
        head = blockIdx.x / blocks % table.heads;
    int query = blockIdx.x % blocks * QUERIES + threadIdx.x / LANES;
    float delta = 0, lse = query < shape.queries ? *row_at<float>(shape.lse, batch, head, query) : -INFINITY;
#pragma unroll
    for (int column = threadIdx.x % LANES * 8, turn = 0; turn < WIDEST_HEAD / 64; turn++, column += 64) {
        if (query >= shape.queries || column >= shape.width)
            continue;
        struct alignas(16) chunk {
            uint16_t halves[8];
        };
        chunk outs = *aligned_as<chunk>(row_at<uint16_t>(shape.out, batch, head, query) + column);
        chunk grads = *aligned_as<chunk>(row_at<uint16_t>(grad, batch, head, query) + column);
#pragma unroll
        for (int i = 0; i < 8; i++)
            delta = fmaf(Format::widen(outs.halves[i]), Format::widen(grads.halves[i]), delta);
    }
    delta = quad_sum(delta + shuffle_xor(delta, 4));
    if (threadIdx.x % LANES == 0)
        *table.at(batch, head, query) = {lse == -INFINITY ? INFINITY : LOG2_E * lse, delta};
    if (blockIdx.x == 0 && threadIdx.x <= BY_KEY)
        counters[threadIdx.x] = 0;
}

template <int Rows, int Head>
DEVICE void fetch_factors(factors<Rows, Head> &to, const CUtensorMap (&maps)[2], int batch, int head, int first_row,
                          phase_barrier *done) {
    to.of_scores.fetch(maps[0], batch, head, first_row, done);
    to.of_products.fetch(maps[1], batch, head, first_row, done);
}

// A tile of keys meets the queries of each head that shares them.
template <side Side, int Head> DEVICE void fetch_tiles(const problem &work, shared_memory<Side, Head> &shared) {
    cursor<1> held_cursor;
    cursor<shared_memory<Side, Head>::SLOTS> streamed_cursor;
    for (;;) {
        tile next = work.order.tile_at<TILE_ROWS, STEP_COLUMNS<Side, Head>>(work.order.take_number(0));
        shared.held_ring.next_drained(held_cursor);
        shared.held_tile = next;
        shared.held_ring.filled[0].arrive_and_announce(next.steps ? sizeof shared.held : 0);
        if (!next.steps)
            return;
        fetch_factors(shared.held, work.held, next.batch, next.head, next.first_row, &shared.held_ring.filled[0]);
        int head = Side == BY_KEY ? next.head * work.group : next.head / work.group;
        for (int end = head + (Side == BY_KEY ? work.group : 1); head < end; head++)
#pragma unroll 1
            for (int step = 0; step < next.steps; step++) {
                int slot = shared.ring.next_drained(streamed_cursor);
                int column = next.first_column + step * STEP_COLUMNS<Side, Head>;
                phase_barrier *filled = &shared.ring.filled[slot];
                filled->arrive_and_announce(sizeof shared.streamed[0] + (Side == BY_KEY) * sizeof shared.summaries[0]);
                fetch_factors(shared.streamed[slot], work.streamed, next.batch, head, column, filled);
                if constexpr (Side == BY_KEY) {
                    finish_shared_loads();
                    fetch_bytes(shared.summaries[slot], work.summaries.at(next.batch, head, column),
                                sizeof shared.summaries[0], filled);
                }
            }
    }
}

template <class Format, side Side, int Head> struct computing_group {
    static constexpr int STEP = STEP_COLUMNS<Side, Head>;
    const problem &work;
    shared_memory<Side, Head> &shared;
    int warp = warp_in_block(), group = warp / 4;
    cursor<1> held_cursor;
    cursor<shared_memory<Side, Head>::SLOTS> streamed_cursor;
    summary of_rows[2];
    group_sums<Head> sums, value_sums; // of grad_q or grad_k, and of grad_v

    // That of the query of the lane's element i.
    DEVICE summary summary_of(int slot, int i) const {
        if constexpr (Side == BY_QUERY)
            return of_rows[i % 4 / 2];
        float4 two = *aligned_as<float4>(&shared.summaries[slot][i / 4 * 8 + threadIdx.x % 4 * 2]);
        return i % 2 ? summary{two.z, two.w} : summary{two.x, two.y};
    }

    DEVICE tile take_tile() {
        shared.held_ring.next_filled(held_cursor);
        return same_in_warp(shared.held_tile);
    }

    DEVICE void take_step(const tile &own, int first_column, bool is_first, bool is_last) {
        group_sums<STEP> scores, products;
        uint32_t weights[STEP / 16][4], gradients[STEP / 16][4];
        int slot = shared.ring.next_filled(streamed_cursor);
        const factors<STEP, Head> &streamed = shared.streamed[slot];
        start_row_products<Format>(scores, shared.held.of_scores, group * GROUP_ROWS, streamed.of_scores);
        start_row_products<Format>(products, shared.held.of_products, group * GROUP_ROWS, streamed.of_products);
        wait_for_products<1>(scores);
        work.order.seen.hide(scores, own.first_row + warp * WARP_ROWS, first_column);
        float scale = LOG2_E * work.scale;
#pragma unroll
        for (int i = 0; i < STEP / 2; i++)
            scores[i / 4][i % 4] = quick_exp2(fmaf(scores[i / 4][i % 4], scale, -summary_of(slot, i).lse));
        wait_for_products<0>(products);
        if (is_last)
            shared.held_ring.release(0);
#pragma unroll
        for (int i = 0; i < STEP / 2; i++)
            products[i / 4][i % 4] = scores[i / 4][i % 4] * (products[i / 4][i % 4] - summary_of(slot, i).delta);
        narrow_pieces<Format>(products, gradients);
        if constexpr (Side == BY_KEY)
            narrow_pieces<Format>(scores, weights);
        start_weighted_sums<Format>(sums, gradients, streamed.of_scores, !is_first);
        if constexpr (Side == BY_KEY) {
            start_weighted_sums<Format>(value_sums, weights, streamed.of_products, !is_first);
            wait_for_products<0>(sums, value_sums, gradients, weights);
        } else {
            wait_for_products<0>(sums, gradients);
        }
        shared.ring.release(slot);
    }

    DEVICE void make_tiles() {
        for (tile own = take_tile(); own.steps; own = take_tile()) {
            int first_row = own.first_row + warp * WARP_ROWS, heads = Side == BY_KEY ? work.group : 1;
            for (int half = 0; half < 2 && Side == BY_QUERY; half++)
                of_rows[half] = *work.summaries.at(own.batch, own.head, first_row + threadIdx.x % 32 / 4 + 8 * half);
            for (int head = 0; head < heads; head++)
#pragma unroll 1
                for (int step = 0; step < own.steps; step++)
                    take_step(own, own.first_column + step * STEP, head == 0 && step == 0,
                              head == heads - 1 && step == own.steps - 1);
            store_rows<Format>(work.results[0], own, first_row, sums, {work.scale, work.scale}, shared.results[warp]);
            if constexpr (Side == BY_KEY)
                store_rows<Format>(work.results[1], own, first_row, value_sums, {1, 1}, shared.results[warp]);
        }
        wait_for_stores<0>();
    }
};

template <class Format, side Side, int Head>
__global__ void __launch_bounds__(THREADS, 1) differentiate(const __grid_constant__ problem work) {
    extern __shared__ __align__(1024) char bytes[];
    auto &shared = *reinterpret_cast<shared_memory<Side, Head> *>(bytes);
    if (threadIdx.x == 0) {
        shared.held_ring.start(WARPS);
        shared.ring.start(WARPS);
    }
    __syncthreads();
    if constexpr (Side == BY_KEY)
        let_next_kernel_start();
    if (group_in_block() == GROUPS) {
        lower_registers<40>();
        if (warp_in_block() == WARPS && is_elected())
            fetch_tiles(work, shared);
    } else {
        raise_registers<232>();
        computing_group<Format, Side, Head>{work, shared}.make_tiles();
        // So that what follows this kernel follows the other one too.
        if constexpr (Side == BY_QUERY)
            wait_for_kernel_before();
    }
}

struct instance {
    void (*kernel)(problem);
    int shared_bytes, columns;
};

template <class Format, side Side, int Head>
constexpr instance INSTANCE = {differentiate<Format, Side, Head>, sizeof(shared_memory<Side, Head>),
                               STEP_COLUMNS<Side, Head>};

template <side Side> instance instance_for(const assay_call *call) {
    if (has_narrow_heads(call))
        return call->dtype == ASSAY_F16 ? INSTANCE<f16, Side, 64> : INSTANCE<bf16, Side, 64>;
    return call->dtype == ASSAY_F16 ? INSTANCE<f16, Side, 128> : INSTANCE<bf16, Side, 128>;
}

// The workspace has the summaries, and then a counter of tiles for each side.
struct launches {
    attention_geometry shape;
    int64_t summary_count;
    instance instances[2];
    problem problems[2];
};

bool launches_of(const assay_call *call, launches *made) {
    attention_geometry shape = made->shape = attention_geometry_with(call, call->inputs[OUT], call->inputs[LSE]);
    CUtensorMap unused; // `summarise` needs the same alignment of out
    if (!suits_pipeline(shape) || shape.softcap != 0 || call->outputs[GRAD_SINKS] ||
        !map_head_rows(&unused, call->inputs[OUT], 1))
        return false;
    summary_table table = {static_cast<summary *>(call->workspace), int(shape.heads),
                           int(divide_up(shape.queries, TILE_ROWS) + 1) * TILE_ROWS};
    made->summary_count = shape.batches * shape.heads * table.pitch;
    auto counter_of = [&](side by) {
        return table.data ? reinterpret_cast<int *>(table.data + made->summary_count) + by : nullptr;
    };
    made->instances[BY_QUERY] = instance_for<BY_QUERY>(call);
    made->instances[BY_KEY] = instance_for<BY_KEY>(call);
    const DLTensor *rows[2][2] = {{call->inputs[Q], call->inputs[GRAD]}, {call->inputs[K], call->inputs[V]}};
    for (side by : {BY_QUERY, BY_KEY}) {
        problem &work = made->problems[by];
        for (int i = 0; i < 2; i++)
            if (!map_head_rows(&work.held[i], rows[by][i], TILE_ROWS) ||
                !map_head_rows(&work.streamed[i], rows[!by][i], made->instances[by].columns) ||
                !map_head_rows(&work.results[i], call->outputs[by == BY_KEY ? GRAD_K + i : GRAD_Q], WARP_ROWS))
                return false;
        work.summaries = table;
        work.group = shape.group;
        work.scale = shape.scale;
    }
    int64_t row_bytes = 2 * (shape.depth + shape.width);
    made->problems[BY_QUERY].order = schedule_of(band_of_queries(shape), shape.batches, shape.heads, TILE_ROWS,
                                                 shape.keys * row_bytes / shape.group, counter_of(BY_QUERY));
    made->problems[BY_KEY].order = schedule_of(band_of_keys(shape), shape.batches, shape.heads / shape.group, TILE_ROWS,
                                               shape.queries * row_bytes * shape.group, counter_of(BY_KEY));
    return true;
}

} // namespace

assay_status prepare_backward(const assay_call *call, assay_plan *plan, assay_error *error) {
    launches made;
    if (!launches_of(call, &made))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes " PIPELINE_TAKES ", with no mask, softcap or sinks");
    plan->workspace_bytes = made.summary_count * sizeof(summary) + 2 * sizeof(int);
    for (const instance &each : made.instances)
        if (assay_status status = require_hopper(each.kernel, each.shared_bytes, error))
            return status;
    return ASSAY_OK;
}

assay_status run_backward(const assay_call *call, assay_error *error) {
    launches made;
    launches_of(call, &made);
    launch(call->stream, call->dtype == ASSAY_F16 ? summarise<f16> : summarise<bf16>, made.summary_count / QUERIES,
           BLOCK, made.shape, attention_operand_of(call->inputs[GRAD], 3), made.problems[BY_QUERY].summaries,
           made.problems[BY_QUERY].order.taken);
    // Tiles of keys are the fewer and the longer, so those of queries fill each multiprocessor that runs out of them.
    for (side by : {BY_KEY, BY_QUERY}) {
        cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
        overlap.val.programmaticStreamSerializationAllowed = by == BY_QUERY;
        cudaLaunchConfig_t shape = {dim3(std::min<int>(made.problems[by].order.tiles, call->device->processors)),
                                    dim3(THREADS),
                                    size_t(made.instances[by].shared_bytes),
                                    static_cast<cudaStream_t>(call->stream),
                                    &overlap,
                                    1};
        cudaLaunchKernelEx(&shape, made.instances[by].kernel, made.problems[by]);
    }
    return launch_status(call, error);
}
