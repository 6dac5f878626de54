// The gradient of attention, with no atomics. One kernel finds each query's delta, the product of its output and its
// grad. Another runs once for each result, and works the weights out again from the lse.
#include "attention.h"
#include "ops.h"

namespace {

enum { OUT = 5, LSE, GRAD };
enum result { GRAD_Q, GRAD_K, GRAD_V, GRAD_SINKS };

struct gradient_plan {
    attention_geometry shape;
    attention_operand grad, deltas;
    divisor group;
};

template <class Format> __global__ void __launch_bounds__(BLOCK) delta_kernel(gradient_plan plan) {
    using bits = typename Format::bits;
    const attention_geometry &shape = plan.shape;
    for (int64_t row = thread_in_grid(); row < shape.batches * shape.heads * shape.queries; row += threads_in_grid()) {
        query_place place = {row / shape.queries / shape.heads, row / shape.queries % shape.heads, 0,
                             row % shape.queries};
        *place.row_of<float>(plan.deltas) = dot<Format>(place.row_of<bits>(shape.out), shape.out.column,
                                                        place.row_of<bits>(plan.grad), plan.grad.column, shape.width);
    }
}

// Adds to a row of a result the terms of the 32 pairs of a query and a key that the team's members hold.
template <class Format, class Rows>
DEVICE void add_pairs(const gradient_plan &plan, result which, const query_place &place, int64_t key, Rows row_of,
                      int64_t step, int64_t column, float (&sums)[COLUMNS]) {
    using bits = typename Format::bits;
    const attention_geometry &shape = plan.shape;
    score<float> pair = score_of<Format>(shape, place, key);
    bool is_seen = pair.value != -INFINITY;
    float weight = is_seen ? exp(pair.value - *place.row_of<float>(shape.lse)) : 0;
    if (is_seen && which != GRAD_V) {
        float product = dot<Format>(place.row_of<bits>(plan.grad), plan.grad.column,
                                    place.key_of<bits>(shape, shape.v, key), shape.v.column, shape.width);
        weight *= (product - *place.row_of<float>(plan.deltas)) * pair.slope;
    }
    add_rows<Format>(sums, 1.0F, weight, is_seen, row_of, column, which == GRAD_V ? shape.width : shape.depth, step);
}

template <class Format>
__global__ void __launch_bounds__(BLOCK) by_query_kernel(gradient_plan plan, row_tiles tiles, attention_operand to) {
    using bits = typename Format::bits;
    const attention_geometry &shape = plan.shape;
    for (int64_t block = blockIdx.x; block < tiles.blocks; block += gridDim.x) {
        row_tiles::place tile = tiles.locate(block);
        query_place place = query_at(shape, tile.batch, tile.head, plan.group.divide(tile.head).quotient, tile.row);
        float sums[COLUMNS] = {};
        int64_t end = smaller(shape.keys, tile.first_row + ROWS + shape.high);
        for (int64_t first = larger<int64_t>(tile.first_row + shape.low, 0); first < end; first += TEAM)
            add_pairs<Format>(
                plan, GRAD_Q, place, first + tiles.team.member(),
                [&](int member) { return place.key_of<bits>(shape, shape.k, first + member); }, shape.k.column,
                tile.column, sums);
        if (tile.row < shape.queries)
            store_columns<Format>(place.row_of<bits>(to), sums, 1.0F, tile.column, shape.depth, to.column);
    }
}

template <class Format>
__global__ void __launch_bounds__(BLOCK)
    by_key_kernel(gradient_plan plan, row_tiles tiles, result which, attention_operand to) {
    using bits = typename Format::bits;
    const attention_geometry &shape = plan.shape;
    attention_operand factor = which == GRAD_K ? shape.q : plan.grad;
    // A team's members take neighbouring queries, or neighbouring heads where a group has more of those.
    bool along_heads = shape.group > shape.queries;
    for (int64_t block = blockIdx.x; block < tiles.blocks; block += gridDim.x) {
        row_tiles::place tile = tiles.locate(block);
        float sums[COLUMNS] = {};
        int64_t end = smaller(shape.queries, tile.first_row + ROWS - shape.low);
        int64_t end_head = smaller(shape.heads, (tile.head + 1) * shape.group);
        for (int64_t head = tile.head * shape.group; head < end_head; head += along_heads ? TEAM : 1)
            for (int64_t first = larger<int64_t>(tile.first_row - shape.high, 0); first < end;
                 first += along_heads ? 1 : TEAM) {
                auto head_of = [&](int member) { return along_heads ? head + member : head; };
                auto query_of = [&](int member) { return along_heads ? first : first + member; };
                int own = tiles.team.member();
                int64_t query = head_of(own) < end_head ? query_of(own) : shape.queries;
                add_pairs<Format>(
                    plan, which, query_at(shape, tile.batch, head_of(own), tile.head, query), tile.row,
                    [&](int member) { return row_at<bits>(factor, tile.batch, head_of(member), query_of(member)); },
                    factor.column, tile.column, sums);
            }
        if (tile.row < shape.keys)
            store_columns<Format>(row_at<bits>(to, tile.batch, tile.head, tile.row), sums, 1.0F, tile.column,
                                  which == GRAD_K ? shape.depth : shape.width, to.column);
    }
}

// A block has one head.
template <class Format>
__global__ void __launch_bounds__(BLOCK) sink_kernel(gradient_plan plan, teams team, attention_operand to) {
    using bits = typename Format::bits;
    const attention_geometry &shape = plan.shape;
    for (int64_t head = blockIdx.x; head < shape.heads; head += gridDim.x) {
        float sink = Format::widen(*row_at<bits>(shape.sinks, 0, head, 0)), sum = 0;
        for (int64_t i = threadIdx.x; sink != -INFINITY && i < shape.batches * shape.queries; i += BLOCK) {
            query_place place = {i / shape.queries, head, 0, i % shape.queries};
            sum -= exp(sink - *place.row_of<float>(shape.lse)) * *place.row_of<float>(plan.deltas);
        }
        sum = team.sum(sum);
        if (threadIdx.x == 0)
            *row_at<bits>(to, 0, head, 0) = Format::narrow(sum);
    }
}

} // namespace

assay_status prepare_attention_backward(const assay_call *call, assay_plan *plan, assay_error *) {
    plan->workspace_bytes = assay_element_count(call->inputs[LSE]) * sizeof(float);
    return ASSAY_OK;
}

assay_status run_attention_backward(const assay_call *call, assay_error *error) {
    attention_geometry shape = attention_geometry_with(call, call->inputs[OUT], call->inputs[LSE]);
    gradient_plan plan = {shape,
                          attention_operand_of(call->inputs[GRAD], 3),
                          {call->workspace, shape.heads * shape.queries, shape.queries, 1, 0},
                          divisor_of(shape.group)};
    with_format<f32, f16, bf16>(call->dtype, [&](auto format) {
        using Format = decltype(format);
        launch(call->stream, delta_kernel<Format>, grid_of(divide_up(assay_element_count(call->inputs[LSE]), BLOCK)),
               BLOCK, plan);
        for (result which : {GRAD_Q, GRAD_K, GRAD_V}) {
            const int64_t *extents = call->outputs[which]->shape;
            row_tiles tiles = row_tiles_of(extents[0], extents[1], extents[2], extents[3]);
            attention_operand to = attention_operand_of(call->outputs[which], 3);
            if (which == GRAD_Q)
                launch(call->stream, by_query_kernel<Format>, grid_of(tiles.blocks), BLOCK, plan, tiles, to);
            else
                launch(call->stream, by_key_kernel<Format>, grid_of(tiles.blocks), BLOCK, plan, tiles, which, to);
        }
        if (call->outputs[GRAD_SINKS])
            launch(call->stream, sink_kernel<Format>, grid_of(shape.heads), BLOCK, plan, teams_of(BLOCK),
                   attention_operand_of(call->outputs[GRAD_SINKS], 1));
    });
    return launch_status(call, error);
}
