// The kernels of the ops that only sum a row up. Where the rows are too few to fill the device, each is split into
// shares, which a cluster or a second kernel merges in a fixed order.
//
// An op names its `part`, its `summary` and the base class that does the `merging`, and has these members:
//     summarise_own(row)                        gives the summary of the member's part of a chunk
//     neutral(), merge(a, b)                    join summaries
//     conclude(plan, number, start, summary)    writes the output of a row
#ifndef KERNELS_HIP_ROW_SUMMARY_H
#define KERNELS_HIP_ROW_SUMMARY_H

#include "row_part.h"

// The summaries of the cluster's blocks, merged.
template <class Op, class Summary>
DEVICE Summary merge_in_cluster(const row_teams &team, const Op &op, Summary own, int rank, int blocks) {
    return team.merge_list(share_in_cluster(team, own, rank, blocks), blocks, op.neutral(),
                           [&](Summary a, Summary b) { return op.merge(a, b); });
}

// `partials` are [share][row], or NULL if a row's shares are one block or one cluster. Told that one resident block
// will do, ptxas spends registers on starting all the loads at once.
template <class Op, class Summary = typename Op::summary>
__global__ void LAUNCH_BOUNDS(LARGEST_BLOCK, 1)
    summary_kernel(int64_t first_item, row_plan plan, Op op, divisor shares, Summary *partials) {
    int64_t item = first_item + blockIdx.x;
    division at = shares.divide(item);
    typename Op::part row(plan, plan.team.number(at.quotient), 0);
    if constexpr (HAS_CLUSTERS)
        if (shares.value > 1 && !partials)
            join_cluster<Summary>(plan.team, shares.value);
    Summary summary = op.neutral();
#pragma unroll 1
    for (int64_t chunk = at.remainder; chunk < plan.chunks; chunk += shares.value) {
        row.move_to(chunk);
        summary = op.merge(summary, op.summarise_own(row));
    }
    auto merge = [&](Summary a, Summary b) { return op.merge(a, b); };
    summary = plan.team.reduce(summary, op.neutral(), merge);
    if (partials) {
        if (row.leads())
            partials[at.remainder * plan.rows.count + row.number] = summary;
        return;
    }
    if constexpr (HAS_CLUSTERS)
        if (shares.value > 1)
            summary = merge_in_cluster(plan.team, op, summary, at.remainder, shares.value);
    if (row.leads() && at.remainder == 0)
        op.conclude(plan, row.number, row.start, summary);
}

// A team for each row.
template <class Op, class Summary = typename Op::summary>
__global__ void __launch_bounds__(BLOCK)
    merge_kernel(int64_t first_item, row_plan plan, Op op, int64_t shares, const Summary *partials, teams team) {
    int64_t row = team.number(first_item + blockIdx.x);
    bool is_there = row < plan.rows.count;
    Summary whole = op.neutral();
#pragma unroll 4
    for (int64_t share = team.member(); is_there && share < shares; share += team.size())
        whole = op.merge(whole, partials[share * plan.rows.count + row]);
    whole = team.reduce(whole, [&](Summary a, Summary b) { return op.merge(a, b); });
    if (is_there && team.member() == 0)
        op.conclude(plan, row, plan.rows.locate(row), whole);
}

template <class Op> void merge_shares(const assay_call *call, const row_plan &plan, const Op &op, int64_t shares) {
    teams team = teams_of(divide_up(shares, 4));
    if (shares > 1)
        launch_items(call, merge_kernel<Op>, divide_up(plan.rows.count, team.in_block()), BLOCK, plan, op, shares,
                     static_cast<const typename Op::summary *>(call->workspace), team);
}

// A call of an op, planned.
template <class Op> struct summary_job {
    const assay_call *call;
    Op op;
    row_plan plan;
    int64_t shares = 1;

    summary_job(const assay_call *of_call, const row_layout &layout, const Op &planned) : call(of_call), op(planned) {
        int64_t processors = call->device->processors, rows = std::max<int64_t>(nest_count(&layout.rows), 1);
        // Where whole rows keep three quarters of the processors' turns busy, the rows of one share its threads.
        int64_t crowd = divide_up(rows, processors);
        bool is_even = 4 * rows >= 3 * crowd * processors;
        int block = is_even && crowd <= LARGEST_BLOCK / SMALLEST_BLOCK ? LARGEST_BLOCK / crowd / 64 * 64 : BLOCK;
        plan =
            row_plan_of<typename Op::part>(call, layout, {is_even ? block : 2 * BLOCK, block, is_even ? 0 : 2 * BLOCK});
        if (plan.blocks == 0 || (is_even && !plan.team.is_interleaved))
            return;
        // One block for each that can be resident, or more where each still has many chunks.
        shares = std::min(plan.chunks, divide_up(4 * processors, plan.blocks));
        shares = std::max(shares, std::min(plan.chunks / 4, 48 * processors / plan.blocks));
    }

    size_t workspace_bytes() const { return shares > 1 ? shares * plan.rows.count * sizeof(typename Op::summary) : 0; }

    void run() const {
        if (plan.blocks == 0)
            return;
        using summary = typename Op::summary;
        auto kernel = summary_kernel<Op>;
        int64_t items = plan.blocks * shares;
        summary *partials = nullptr;
        if (shares > 1 && cluster_list<summary>::holds(plan.team, shares) &&
            launch_clusters(call, kernel, items, shares, plan.team.block(), plan, op, divisor_of(shares), partials))
            return;
        if (shares > 1)
            partials = static_cast<summary *>(call->workspace);
        launch_items(call, kernel, items, plan.team.block(), plan, op, divisor_of(shares), partials);
        merge_shares(call, plan, static_cast<const typename Op::merging &>(op), shares);
    }
};

#endif
