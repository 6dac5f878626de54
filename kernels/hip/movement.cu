// transpose, reshape, concat and roll, as copies between views, by element size.
#include "ops.h"
#include "sweep.h"
#include "view.h"

namespace {

template <class Bits>
__global__ void __launch_bounds__(BLOCK) copy_kernel(sweep<2, full_width<Bits>> plan, Bits *to, const Bits *from) {
    plan.run([&](const span<2> &where) { return plan.load(from, 1, where); },
             [&](const span<2> &where, const pack<Bits> &loaded) { plan.store(to, where, loaded); });
}

// Copies in row-major order, `shift` places on, between layouts that have no loops in common.
template <class Bits>
__global__ void __launch_bounds__(BLOCK)
    flat_copy_kernel(device_nest<1> to_nest, device_nest<1> from_nest, int64_t shift, Bits *to, const Bits *from) {
    for (int64_t visit = thread_in_grid(); visit < to_nest.count; visit += threads_in_grid()) {
        int64_t source = visit - shift + (visit < shift ? to_nest.count : 0);
        to[to_nest.locate(visit).of[0]] = from[from_nest.locate(source).of[0]];
    }
}

void copy_flat(const assay_call *call, int64_t shift) {
    const DLTensor *out = call->outputs[0], *x = call->inputs[0];
    with_bits(assay_element_bytes(out), [&](auto zero) {
        using bits = decltype(zero);
        launch(call->stream, flat_copy_kernel<bits>, grid_of(divide_up(assay_element_count(out), BLOCK)), BLOCK,
               device_nest_of<1>(nest_of_axes(out)), device_nest_of<1>(nest_of_axes(x)), shift, data_of<bits>(out),
               data_of<bits>(x));
    });
}

// Each shifted axis from `axis` on cuts the copy in two. Shifts are in [0, extent).
void copy_rolled(void *stream, const view &to, const view &from, const int64_t *shifts, int axis) {
    while (axis < to.rank && shifts[axis] == 0)
        axis++;
    if (axis == to.rank)
        return copy_view(stream, to, from);
    int64_t shift = shifts[axis], rest = to.shape[axis] - shift;
    copy_rolled(stream, to.slice(axis, shift, rest), from.slice(axis, 0, rest), shifts, axis + 1);
    copy_rolled(stream, to.slice(axis, 0, shift), from.slice(axis, rest, shift), shifts, axis + 1);
}

int64_t modulo(int64_t value, int64_t extent) {
    return assay_from_end(value % extent, extent);
}

void roll_flat(const assay_call *call) {
    const DLTensor *out = call->outputs[0], *x = call->inputs[0];
    int64_t count = assay_element_count(out), shift = modulo(assay_integer_of(call, "shifts", 0), count);
    if (!assay_is_contiguous(out) || !assay_is_contiguous(x))
        return copy_flat(call, shift);
    copy_rolled(call->stream, view{data_of<char>(out), call->dtype, 1, {count}, {1}},
                view{data_of<char>(x), call->dtype, 1, {count}, {1}}, &shift, 0);
}

void roll_axes(const assay_call *call, const assay_attribute *axes) {
    view x = view_of(call->inputs[0]);
    int64_t shifts[ASSAY_MAX_RANK] = {};
    for (int i = 0; i < axes->count; i++) {
        int64_t axis = assay_from_end(axes->integers[i], x.rank);
        shifts[axis] = modulo(shifts[axis] + assay_integer_of(call, "shifts", i) % x.shape[axis], x.shape[axis]);
    }
    copy_rolled(call->stream, view_of(call->outputs[0]), x, shifts, 0);
}

} // namespace

void copy_view(void *stream, const view &to, const view &from) {
    if (copy_transposed(stream, to, from))
        return;
    with_bits(to.element_bytes(), [&](auto zero) {
        using bits = decltype(zero);
        auto plan = sweep_of<2, full_width<bits>>(nest_of_views(to, from), to.data, sizeof(bits));
        if (plan.blocks > 0)
            launch(stream, copy_kernel<bits>, grid_of(plan.blocks), BLOCK, plan, reinterpret_cast<bits *>(to.data),
                   reinterpret_cast<const bits *>(from.data));
    });
}

assay_status run_transpose(const assay_call *call, assay_error *error) {
    const DLTensor *x = call->inputs[0];
    view permuted = view_of(x);
    for (int axis = 0; axis < x->ndim; axis++) {
        int64_t source = assay_from_end(assay_integer_of(call, "perm", axis), x->ndim);
        permuted.shape[axis] = x->shape[source];
        permuted.strides[axis] = x->strides[source];
    }
    copy_view(call->stream, view_of(call->outputs[0]), permuted);
    return launch_status(call, error);
}

assay_status run_reshape(const assay_call *call, assay_error *error) {
    const DLTensor *out = call->outputs[0], *x = call->inputs[0];
    if (assay_is_contiguous(out))
        copy_view(call->stream, contiguous_view(out->data, call->dtype, x), view_of(x));
    else if (assay_is_contiguous(x))
        copy_view(call->stream, view_of(out), contiguous_view(x->data, call->dtype, out));
    else
        copy_flat(call, 0);
    return launch_status(call, error);
}

assay_status run_concat(const assay_call *call, assay_error *error) {
    view out = view_of(call->outputs[0]), a = view_of(call->inputs[0]), b = view_of(call->inputs[1]);
    int axis = assay_axis_of(call);
    copy_view(call->stream, out.slice(axis, 0, a.shape[axis]), a);
    copy_view(call->stream, out.slice(axis, a.shape[axis], b.shape[axis]), b);
    return launch_status(call, error);
}

assay_status run_roll(const assay_call *call, assay_error *error) {
    if (assay_element_count(call->outputs[0]) == 0)
        return ASSAY_OK;
    if (const assay_attribute *axes = assay_attribute_of(call, "axes"))
        roll_axes(call, axes);
    else
        roll_flat(call);
    return launch_status(call, error);
}
