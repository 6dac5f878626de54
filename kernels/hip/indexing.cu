// gather and scatter. Slices move in packs where the index is constant along the innermost loop.
#include "lookup.h"
#include "ops.h"

namespace {

template <class Bits>
__global__ void __launch_bounds__(BLOCK)
    gather_kernel(sweep<3, full_width<Bits>> plan, lookup rows, Bits *out, const Bits *x) {
    plan.run(
        [&](const span<3> &where) {
            // Both spans are on one line and have its index, also when the second is empty.
            return plan.load(x + rows.row(where.offset[INDEX]) * rows.stride, FROM, where);
        },
        [&](const span<3> &where, const pack<Bits> &loaded) { plan.store(out, where, loaded); });
}

// Of the entries that name a row, the last wins, so that scatter is deterministic. The first round replaces whatever
// the workspace held by any one of them, and the second raises that to the last.
using place = unsigned long long;

__global__ void __launch_bounds__(BLOCK) elect_kernel(device_nest<1> entries, lookup rows, place *winners, bool first) {
    for (int64_t entry = thread_in_grid(); entry < entries.count; entry += threads_in_grid()) {
        place *winner = &winners[rows.row(entries.locate(entry).of[0])];
        if (first)
            *winner = entry;
        else
            atomicMax(winner, static_cast<place>(entry));
    }
}

template <class Bits>
__global__ void __launch_bounds__(BLOCK)
    scatter_kernel(sweep<4, full_width<Bits>> plan, lookup rows, const place *winners, Bits *out, const Bits *updates) {
    plan.run([&](const span<4> &where) { return plan.load(updates, FROM, where); },
             [&](const span<4> &where, const pack<Bits> &loaded) {
                 int64_t row = rows.row(where.offset[INDEX]);
                 if (winners[row] == static_cast<place>(where.offset[PLACE]))
                     plan.store(out + row * rows.stride, where, loaded);
             });
}

} // namespace

assay_status run_gather(const assay_call *call, assay_error *error) {
    view out = view_of(call->outputs[0]), x = view_of(call->inputs[0]);
    with_bits(out.element_bytes(), [&](auto zero) {
        using bits = decltype(zero);
        auto plan = indexed_sweep<3, full_width<bits>>(call, out, TO, x);
        launch(call->stream, gather_kernel<bits>, grid_of(plan.blocks), BLOCK, plan, lookup_of(call, x),
               data_of<bits>(call->outputs[0]), data_of<bits>(call->inputs[0]));
    });
    return launch_status(call, error);
}

assay_status prepare_scatter(const assay_call *call, assay_plan *plan, assay_error *) {
    if (assay_element_count(call->inputs[2]) > 0)
        plan->workspace_bytes = call->inputs[0]->shape[assay_axis_of(call)] * sizeof(place);
    return ASSAY_OK;
}

assay_status run_scatter(const assay_call *call, assay_error *error) {
    copy_unless_in_place(call);
    if (assay_element_count(call->inputs[2]) == 0)
        return launch_status(call, error);
    view out = view_of(call->outputs[0]);
    lookup rows = lookup_of(call, out);
    auto *winners = static_cast<place *>(call->workspace);
    device_nest<1> entries = device_nest_of<1>(nest_of_axes(call->inputs[1]));
    for (bool first : {true, false})
        launch(call->stream, elect_kernel, grid_of(divide_up(entries.count, BLOCK)), BLOCK, entries, rows, winners,
               first);
    with_bits(out.element_bytes(), [&](auto zero) {
        using bits = decltype(zero);
        auto plan = indexed_sweep<4, full_width<bits>>(call, view_of(call->inputs[2]), FROM, out);
        launch(call->stream, scatter_kernel<bits>, grid_of(plan.blocks), BLOCK, plan, rows, winners,
               data_of<bits>(call->outputs[0]), data_of<bits>(call->inputs[2]));
    });
    return launch_status(call, error);
}
