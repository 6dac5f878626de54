// transpose, reshape, roll, pad and concat, each as copies between views.
#include "ops.h"

// `count` positions of one axis, from `first` on. The view's extents are kept in `shape`.
static DLTensor slice(const DLTensor *tensor, int axis, int64_t first, int64_t count, int64_t *shape) {
    DLTensor view = *tensor;
    view.shape = memmove(shape, tensor->shape, (size_t)tensor->ndim * sizeof *shape);
    shape[axis] = count;
    if (assay_element_count(&view) > 0)
        view.data = (char *)view.data + first * view.strides[axis] * assay_element_bytes(tensor);
    return view;
}

// Copies `count` positions of an axis, from position `from` of x to position `to` of out.
static void copy_slice(const assay_call *call, int axis, int64_t to, const DLTensor *x, int64_t from, int64_t count) {
    int64_t shapes[2][ASSAY_MAX_RANK];
    DLTensor out_part = slice(call->outputs[0], axis, to, count, shapes[0]),
             part = slice(x, axis, from, count, shapes[1]);
    cast_tensor(call, &out_part, &part);
}

assay_status run_concat(const assay_call *call, assay_error *error) {
    (void)error;
    const DLTensor *a = call->inputs[0], *b = call->inputs[1];
    int axis = assay_axis_of(call);
    copy_slice(call, axis, 0, a, 0, a->shape[axis]);
    copy_slice(call, axis, a->shape[axis], b, 0, b->shape[axis]);
    return ASSAY_OK;
}

assay_status run_transpose(const assay_call *call, assay_error *error) {
    (void)error;
    DLTensor view = *call->inputs[0];
    int64_t strides[ASSAY_MAX_RANK];
    for (int axis = 0; axis < view.ndim; axis++)
        strides[axis] = view.strides[assay_from_end(assay_integer_of(call, "perm", axis), view.ndim)];
    view.shape = call->outputs[0]->shape;
    view.strides = strides;
    cast_tensor(call, call->outputs[0], &view);
    return ASSAY_OK;
}

assay_status run_pad(const assay_call *call, assay_error *error) {
    (void)error;
    const DLTensor *x = call->inputs[0];
    double real = assay_real_of(call, "value");
    scalar converted = {0};
    DLTensor value = {.data = &real, .dtype = assay_format_of(ASSAY_F64)->dlpack};
    DLTensor filler = {.data = &converted, .dtype = x->dtype}, inside = *call->outputs[0];
    cast_tensor(call, &filler, &value);
    // Each axis in turn has its two borders filled and cut off.
    int64_t inside_shape[ASSAY_MAX_RANK], border_shape[ASSAY_MAX_RANK];
    for (int axis = 0; axis < x->ndim; axis++) {
        int64_t before = assay_integer_of(call, "before", axis), end = before + x->shape[axis];
        DLTensor border = slice(&inside, axis, 0, before, border_shape);
        cast_tensor(call, &border, &filler);
        border = slice(&inside, axis, end, inside.shape[axis] - end, border_shape);
        cast_tensor(call, &border, &filler);
        inside = slice(&inside, axis, before, x->shape[axis], inside_shape);
    }
    cast_tensor(call, &inside, x);
    return ASSAY_OK;
}

// Element i of out, in row-major order, is element i + lead of x, counted round.
typedef struct flat_job {
    operand out, x;
    loop_nest out_nest, x_nest;
    int64_t count, lead;
} flat_job;

static loop_nest row_major_nest(const DLTensor *tensor) {
    loop_nest nest = nest_empty();
    for (int axis = 0; axis < tensor->ndim; axis++)
        nest_push(&nest, tensor->shape[axis], (int64_t[NEST_OPERANDS]){tensor->strides[axis]});
    return nest;
}

static void copy_flat_share(const void *shared, int64_t first, int64_t end, int share) {
    (void)share;
    const flat_job *job = shared;
    // A walk that passes the end of its nest starts over.
    walk from = walk_over(&job->x_nest, (first + job->lead) % job->count, INT64_MAX, INT64_MAX);
    for (walk to = walk_over(&job->out_nest, first, end, INT64_MAX); to.count;) {
        int64_t count = smaller(to.count, from.count);
        move_run(&job->out, &job->x, (int64_t[]){to.offset[0], from.offset[0]},
                 (int64_t[]){to.stride[0], from.stride[0]}, count);
        walk_on(&to, count);
        walk_on(&from, count);
    }
}

static void copy_flat(const assay_call *call, int64_t shift) {
    const DLTensor *out = call->outputs[0], *x = call->inputs[0];
    int64_t count = assay_element_count(out);
    if (count == 0)
        return;
    flat_job job = {output_of(call, out),           operand_of(call, x), row_major_nest(out), row_major_nest(x), count,
                    (count - shift % count) % count};
    share_out(copy_flat_share, &job, count, shares_for((double)count));
}

assay_status run_reshape(const assay_call *call, assay_error *error) {
    (void)error;
    copy_flat(call, 0);
    return ASSAY_OK;
}

// Each shifted axis from `axis` on cuts the copy in two.
static void roll_axes(const assay_call *call, const DLTensor *out, const DLTensor *x, const int64_t *shifts, int axis) {
    while (axis < x->ndim && shifts[axis] == 0)
        axis++;
    if (axis == x->ndim) {
        cast_tensor(call, out, x);
        return;
    }
    int64_t shift = shifts[axis], rest = x->shape[axis] - shift, shapes[2][ASSAY_MAX_RANK];
    DLTensor to = slice(out, axis, shift, rest, shapes[0]), from = slice(x, axis, 0, rest, shapes[1]);
    roll_axes(call, &to, &from, shifts, axis + 1);
    to = slice(out, axis, 0, shift, shapes[0]), from = slice(x, axis, rest, shift, shapes[1]);
    roll_axes(call, &to, &from, shifts, axis + 1);
}

assay_status run_roll(const assay_call *call, assay_error *error) {
    (void)error;
    const DLTensor *x = call->inputs[0];
    const assay_attribute *axes = assay_attribute_of(call, "axes");
    if (!axes) {
        copy_flat(call, assay_integer_of(call, "shifts", 0));
    } else if (assay_element_count(x) > 0) {
        int64_t shifts[ASSAY_MAX_RANK] = {0};
        for (int i = 0; i < axes->count; i++) {
            int64_t axis = assay_from_end(axes->integers[i], x->ndim), extent = x->shape[axis];
            shifts[axis] =
                (shifts[axis] + assay_from_end(assay_integer_of(call, "shifts", i) % extent, extent)) % extent;
        }
        roll_axes(call, call->outputs[0], x, shifts, 0);
    }
    return ASSAY_OK;
}
