// The kernel of the ops that sum a row up, and then use that summary on each of its elements.
//
// The elements stay in registers in between, so they are read once. A row that is too long for one block has a block
// for each chunk, and those exchange their summaries as a cluster. Without clusters, or for a row that is too long for
// one, the kernel runs twice: to summarise the chunks, and once their summaries are merged, to finish them.
//
// An op names its `part` and its `summary`, and has these members, which the whole block calls:
//     load(row)                     gives what the op holds of a chunk
//     summarise(row, held)          gives the summary of the chunk to every member
//     neutral(), merge(a, b)        join summaries
//     finish(row, held, summary)    writes the chunk's outputs
#ifndef KERNELS_HIP_ROW_KERNEL_H
#define KERNELS_HIP_ROW_KERNEL_H

#include "read_ahead.h"
#include "row_summary.h"

// With neither pointer, the kernel does both steps.
template <class Summary> struct row_split {
    divisor chunks;
    Summary *of_chunks;     // [chunk][row], if it only summarises
    const Summary *of_rows; // if it only finishes
    read_ahead ahead;
};

template <class Op, class Part = typename Op::part>
__global__ void LAUNCH_BOUNDS(LARGEST_BLOCK, 1)
    row_kernel(int64_t first_item, row_plan plan, Op op, row_split<typename Op::summary> split) {
    division at = {first_item + blockIdx.x, 0};
    if (plan.chunks > 1)
        at = split.chunks.divide(at.quotient);
    Part row(plan, plan.team.number(at.quotient), at.remainder);
    [[maybe_unused]] bool is_clustered = plan.chunks > 1 && !split.of_chunks && !split.of_rows;
    if constexpr (HAS_CLUSTERS)
        if (is_clustered)
            join_cluster<typename Op::summary>(plan.team, plan.chunks);
    auto held = op.load(row);
    auto summary = split.of_rows ? split.of_rows[row.is_there() ? row.number : 0] : op.summarise(row, held);
    if (split.of_chunks) {
        if (row.leads())
            split.of_chunks[at.remainder * plan.rows.count + row.number] = summary;
        return;
    }
    if (Part::rows > 1 || plan.chunks > 1)
        split.ahead.at(blockIdx.x);
    if constexpr (HAS_CLUSTERS)
        if (is_clustered)
            summary = merge_in_cluster(plan.team, op, summary, at.remainder, plan.chunks);
    op.finish(row, held, summary);
}

// Keeps each row's merged summary.
template <class Op> struct keeping_summaries : Op {
    typename Op::summary *of_rows;

    DEVICE void conclude(const row_plan &, int64_t row, const row_start &, typename Op::summary whole) const {
        of_rows[row] = whole;
    }
};

// A call of an op, planned.
template <class Op> struct row_job {
    using summary = typename Op::summary;

    const assay_call *call;
    const row_layout &layout;
    Op op;
    row_plan plan;

    row_job(const assay_call *of_call, const row_layout &of_layout, const Op &planned)
        : call(of_call), layout(of_layout), op(planned),
          plan(row_plan_of<typename Op::part>(call, layout, {LARGEST_BLOCK / 2})) {}

    size_t workspace_bytes() const {
        return plan.chunks > 1 ? (plan.chunks + 1) * plan.rows.count * sizeof(summary) : 0;
    }

    void run() const {
        auto kernel = row_kernel<Op>;
        int64_t items = plan.length > 0 ? plan.blocks * plan.chunks : 0;
        row_split<summary> split = {divisor_of(plan.chunks)};
        split.ahead = read_ahead_of(call, layout.tensors[0], items);
        if (plan.chunks > 1 && items > 0) {
            if (cluster_list<summary>::holds(plan.team, plan.chunks) &&
                launch_clusters(call, kernel, items, plan.chunks, plan.team.block(), plan, op, split))
                return;
            split.of_chunks = static_cast<summary *>(call->workspace);
            summary *of_rows = split.of_chunks + plan.chunks * plan.rows.count;
            launch_items(call, kernel, items, plan.team.block(), plan, op, split);
            merge_shares(call, plan, keeping_summaries<Op>{op, of_rows}, plan.chunks);
            split = {split.chunks, nullptr, of_rows};
        }
        launch_items(call, kernel, items, plan.team.block(), plan, op, split);
    }
};

#endif
