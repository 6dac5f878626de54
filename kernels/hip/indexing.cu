// gather, scatter and scatter_add. Slices move in packs where the index is constant along the innermost loop.
#include "ops.h"
#include "sweep.h"
#include "view.h"

namespace {

// The operands of a sweep. PLACE counts the entries of the index in row-major order.
enum { TO, FROM, INDEX, PLACE };

struct lookup {
    const void *index;
    bool is_i64;
    int64_t extent, stride; // of the table's indexed axis

    DEVICE int64_t row(int64_t offset) const {
        int64_t row =
            is_i64 ? static_cast<const int64_t *>(index)[offset] : static_cast<const int32_t *>(index)[offset];
        return row < 0 ? row + extent : row;
    }
};

lookup lookup_of(const assay_call *call, const view &table) {
    int axis = assay_axis_of(call);
    return {call->inputs[1]->data, assay_element_bytes(call->inputs[1]) == 8, table.shape[axis], table.strides[axis]};
}

// Visits `slices`, which is the operand TO or FROM, in its memory order. The table is the other one.
template <int operands, int width>
sweep<operands, width> indexed_sweep(const assay_call *call, const view &slices, int side, const view &table) {
    const DLTensor *index = call->inputs[1];
    view places = contiguous_view(nullptr, ASSAY_I64, index);
    int axis = assay_axis_of(call);
    loop_nest nest = nest_empty();
    for (int i = 0; i < slices.rank; i++) {
        int64_t stride[NEST_OPERANDS] = {};
        stride[side] = slices.strides[i];
        if (i >= axis && i < axis + index->ndim) {
            stride[INDEX] = index->strides[i - axis];
            stride[PLACE] = places.strides[i - axis];
        } else {
            stride[TO + FROM - side] = table.strides[i < axis ? i : i - index->ndim + 1];
        }
        nest_push(&nest, slices.shape[i], stride);
    }
    nest = nest_in_memory_order(&nest, side);
    const view &to = side == TO ? slices : table;
    return sweep_of<operands, width>(nest, to.data, to.element_bytes(), innermost_stride(nest, PLACE) != 0);
}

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

DEVICE void add_atomically(int32_t *sum, int32_t term) {
    atomicAdd(reinterpret_cast<unsigned *>(sum), static_cast<unsigned>(term));
}

DEVICE void add_atomically(int64_t *sum, int64_t term) {
    atomicAdd(reinterpret_cast<unsigned long long *>(sum), static_cast<unsigned long long>(term));
}

DEVICE void add_atomically(double *sum, double term) {
    atomicAdd(sum, term);
}

// The hardware's f32 atomic flushes subnormals. Beside a term of 2^-100 or more, that loses less than a rounding does.
DEVICE void add_atomically(float *sum, float term) {
    if (!(fabsf(term) < 0x1p-100F)) {
        atomicAdd(sum, term);
        return;
    }
    unsigned *word = reinterpret_cast<unsigned *>(sum), seen = 0, assumed;
    do {
        assumed = seen;
        seen = atomicCAS(word, assumed, f32::narrow(f32::widen(assumed) + term));
    } while (seen != assumed);
}

template <class Format>
__global__ void __launch_bounds__(BLOCK) scatter_add_kernel(sweep<3, 1> plan, lookup rows, typename Format::wide *sums,
                                                            const typename Format::bits *updates) {
    plan.run([&](const span<3> &where) { return where.count > 0 ? updates[where.offset[FROM]] : 0; },
             [&](const span<3> &where, typename Format::bits term) {
                 add_atomically(sums + where.offset[TO] + rows.row(where.offset[INDEX]) * rows.stride,
                                Format::widen(term));
             });
}

bool sums_in_workspace(const assay_call *call) {
    return ASSAY_ONLY(call->dtype) & ASSAY_HALVES;
}

void copy_unless_in_place(const assay_call *call) {
    if (call->outputs[0]->data != call->inputs[0]->data)
        copy_view(call->stream, view_of(call->outputs[0]), view_of(call->inputs[0]));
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

assay_status prepare_scatter_add(const assay_call *call, assay_plan *plan, assay_error *) {
    if (sums_in_workspace(call))
        plan->workspace_bytes = assay_element_count(call->outputs[0]) * sizeof(float);
    return ASSAY_OK;
}

assay_status run_scatter_add(const assay_call *call, assay_error *error) {
    view out = view_of(call->outputs[0]), sums = out;
    if (sums_in_workspace(call)) {
        sums = contiguous_view(call->workspace, ASSAY_F32, call->outputs[0]);
        cast_view(call->stream, sums, view_of(call->inputs[0]));
    } else {
        copy_unless_in_place(call);
    }
    auto plan = indexed_sweep<3, 1>(call, view_of(call->inputs[2]), FROM, sums);
    with_number(call->dtype, [&](auto format) {
        using Format = decltype(format);
        launch(call->stream, scatter_add_kernel<Format>, grid_of(plan.blocks), BLOCK, plan, lookup_of(call, sums),
               reinterpret_cast<typename Format::wide *>(sums.data), data_of<typename Format::bits>(call->inputs[2]));
    });
    if (sums_in_workspace(call))
        cast_view(call->stream, out, sums);
    return launch_status(call, error);
}
