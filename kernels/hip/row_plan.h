// How the rows of up to four tensors are dealt out to teams. A member holds a few packs of a row in its registers, one
// in each of its slots, and what the whole team holds is a chunk.
#ifndef KERNELS_HIP_ROW_PLAN_H
#define KERNELS_HIP_ROW_PLAN_H

#include "cluster.h"
#include "row_layout.h"

// A row, or a vector that goes with every row.
template <class Format> struct line {
    typename Format::bits *data; // NULL for that of an absent tensor
    int64_t step;

    DEVICE typename Format::bits &element(int64_t i) const { return data[i * step]; }
    DEVICE typename Format::wide operator[](int64_t i) const { return Format::widen(element(i)); }
    DEVICE void set(int64_t i, typename Format::wide value) const { element(i) = Format::narrow(value); }
};

template <class Format> line<Format> line_of(const DLTensor *vector) {
    return {data_of<typename Format::bits>(vector), vector && vector->shape[0] > 1 ? vector->strides[0] : 0};
}

using row_start = offsets<NEST_OPERANDS>;

struct row_plan {
    device_nest<NEST_OPERANDS> rows;
    int64_t length, step[NEST_OPERANDS];
    void *data[NEST_OPERANDS];
    bool is_ragged;
    row_teams team;
    // A group has a stretch of the chunk, and each of its slots is a stretch of that. These count elements.
    int slot_length, group_length, chunk_length;
    int64_t chunks; // of a row
    int64_t blocks; // for one chunk of every row

    template <class Format> DEVICE line<Format> line_at(const row_start &start, int operand) const {
        return {static_cast<typename Format::bits *>(data[operand]) + start.of[operand], step[operand]};
    }
};

// In threads.
struct block_limits {
    int whole;                     // the most that hold whole rows
    int split = BLOCK;             // the most that hold chunks of longer rows
    int clustered = LARGEST_BLOCK; // unless up to so many let one cluster hold the row
};

inline void set_teams(row_plan &plan, row_teams team, int slots, int pack_length) {
    plan.team = team;
    plan.slot_length = team.group_size() * pack_length;
    plan.group_length = slots * plan.slot_length;
    plan.chunk_length = team.groups * plan.group_length;
    plan.chunks = std::max<int64_t>(divide_up(plan.length, plan.chunk_length), 1);
    plan.blocks = divide_up(plan.rows.count, team.in_block);
}

// Fits the teams to the rows, so that few slots stay empty.
template <class Part> row_plan row_plan_of(const assay_call *call, const row_layout &layout, block_limits limits) {
    // Neighbouring lanes should read this much side by side.
    constexpr int RUN_BYTES = 64;
    loop_nest rows = layout.rows;
    if (Part::rows > 1) {
        rows.extent[rows.rank - 1] /= Part::rows;
        for (auto &of_operand : rows.stride)
            of_operand[rows.rank - 1] *= Part::rows;
    }
    row_plan plan = {device_nest_of<NEST_OPERANDS>(rows), layout.length};
    for (int i = 0; i < NEST_OPERANDS; i++) {
        plan.step[i] = layout.step[i];
        plan.data[i] = data_of<void>(layout.tensors[i]);
    }
    plan.is_ragged = Part::access == row_access::ragged && !layout.allows(row_access::vectors);
    int64_t packs = std::max<int64_t>(divide_up(plan.length, Part::pack_length), 1);
    int64_t run = RUN_BYTES / sizeof(typename Part::row_pack);
    int abreast = layout.is_interleaved() ? power_of_two_from(std::min(innermost_extent(rows), run)) : 1;
    auto members_in = [&](int block) -> int64_t {
        return (abreast > 1 ? std::min(block, LARGEST_INTERLEAVED_BLOCK) : block) / abreast;
    };
    int64_t needed = divide_up(packs, Part::most_slots);
    bool is_whole = needed <= members_in(limits.whole);

    // Where the rows are too few to fill the device, more members with less to do finish sooner.
    constexpr int BUSY_THREADS = 2 * BLOCK; // of a processor
    int64_t share = divide_up(plan.rows.count * packs, call->device->processors * BUSY_THREADS);
    int64_t slots = std::clamp<int64_t>(share, is_whole ? 1 : Part::most_slots / 2, Part::most_slots);
    int64_t most = members_in(is_whole ? limits.whole : limits.split);
    int64_t chunks = is_whole ? 1 : divide_up(packs, slots * most);
    if (chunks > LARGEST_CLUSTER && needed <= LARGEST_CLUSTER * members_in(limits.clustered)) {
        chunks = LARGEST_CLUSTER;
        most = std::max(most, divide_up(needed, LARGEST_CLUSTER));
    }
    int64_t fewest = abreast > 1 ? 1 : plan.is_ragged ? Part::width : std::min(packs / 2, run);
    int64_t members = std::min(std::max(divide_up(packs, chunks * slots), fewest), most);
    row_teams team = row_teams_of(call, static_cast<int>(members), abreast);
    set_teams(plan, team, static_cast<int>(divide_up(packs, chunks * team.size)), Part::pack_length);
    return plan;
}

// Starts a block for each item, in as many grids as that takes, and tells each grid its first item. A loop over the
// items in the kernel would cost registers.
template <class Kernel, class... Arguments>
void launch_items(const assay_call *call, Kernel kernel, int64_t items, dim3 block, const Arguments &...arguments) {
    for (int64_t first = 0; first < items; first += grid_of(items).x)
        launch(call->stream, kernel, grid_of(items - first), block, first, arguments...);
}

#endif
