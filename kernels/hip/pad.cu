// pad. A dense output is written once, in aligned packs: a border that was filled by itself would write parts of memory
// sectors, which costs a read of each. Other layouts have their borders filled, and x copied between them.
#include "any_cast.h"
#include "ops.h"
#include "pack.h"
#include "small_nest.h"
#include "view.h"

namespace {

constexpr int SLOTS = 2;

// One loop over the output. x has `inside` of its visits, from `before` on.
struct padded_loop {
    divisor extent;
    int before, inside, x_stride;
};

struct padding {
    int rank;
    padded_loop loops[ASSAY_MAX_RANK]; // innermost first: that one is a line
    int count;
    dtype_pair cast;
    double value;

    // Where a line starts in x, or false if it is all border.
    DEVICE bool find_line(int line, int &offset) const {
        bool is_inside = true;
        offset = 0;
#pragma unroll 1
        for (int i = 1; i < rank; i++) {
            small_division split = divide(loops[i].extent, line);
            int place = split.remainder - loops[i].before;
            is_inside = is_inside && place >= 0 && place < loops[i].inside;
            offset += is_inside ? place * loops[i].x_stride : 0;
            line = split.quotient;
        }
        return is_inside && line == 0;
    }

    // The value in the output's dtype, repeated.
    DEVICE uint64_t border() const {
        if (f64::narrow(value) == 0)
            return 0;
        uint64_t bits = change_kind(cast, f64::narrow(value));
        with_first_format(cast.to, [&](auto format) {
            using Format = decltype(format);
            constexpr auto ones = static_cast<typename Format::bits>(-1);
            bits = Format::narrow(towards<Format>(bits)) * (~uint64_t{0} / ones);
        });
        return bits;
    }
};

// The elements of a pack that come from one line of x: a bit for each, and the offset that the pack's first would have.
struct stretch {
    int offset;
    unsigned elements;
};

DEVICE stretch stretch_of(const padding &plan, int line, int column, int width) {
    stretch found = {};
    int first = column - plan.loops[0].before;
    int begin = at_most(width, -first), end = at_most(width, plan.loops[0].inside - first);
    if (begin < end && plan.find_line(line, found.offset))
        found.elements = (1U << end) - (1U << begin);
    found.offset += first;
    return found;
}

// A line is no shorter than a pack, so a pack meets two at most. All loads start before any is waited for.
template <class Bits>
__global__ void __launch_bounds__(BLOCK) pad_kernel(padding plan, int blocks, Bits *out, const Bits *x) {
    constexpr int width = full_width<Bits>;
    const divisor &length = plan.loops[0].extent;
    auto border = static_cast<Bits>(plan.border());
    for (int block = blockIdx.x; block < blocks; block += gridDim.x) {
        int own = (block * SLOTS * BLOCK + threadIdx.x) * width;
        Bits elements[SLOTS][width];
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++) {
            small_division at = divide(length, own + slot * BLOCK * width);
            stretch head = stretch_of(plan, at.quotient, at.remainder, width);
            stretch tail = stretch_of(plan, at.quotient + 1, at.remainder - int(length.value), width);
#pragma unroll
            for (int i = 0; i < width; i++) {
                Bits element = head.elements >> i & 1 ? (x + head.offset)[i] : border;
                elements[slot][i] = tail.elements >> i & 1 ? (x + tail.offset)[i] : element;
            }
        }
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++) {
            int first = own + slot * BLOCK * width;
            pack<Bits> values = {};
#pragma unroll
            for (int i = 0; i < width; i++)
                values.put(i, elements[slot][i]);
            values.store(out + first, 1, at_most(width, plan.count - first));
        }
    }
}

// Finds the loops in the output's memory order, or gives false if that is not dense. An axis with no border joins the
// next where x runs on evenly.
bool find_loops(const assay_call *call, padding *plan) {
    const DLTensor *out = call->outputs[0], *x = call->inputs[0];
    for (plan->count = 1; plan->count < assay_element_count(out);) {
        int axis = 0;
        while (axis < out->ndim && (out->shape[axis] == 1 || out->strides[axis] != plan->count))
            axis++;
        if (axis == out->ndim)
            return false;
        int joined = 1, x_stride = x->shape[axis] > 1 ? int(x->strides[axis]) : 1;
        const padded_loop *last = plan->rank ? &plan->loops[plan->rank - 1] : nullptr;
        if (last && last->inside == last->extent.value && last->inside * last->x_stride == x_stride) {
            joined = last->inside;
            x_stride = last->x_stride;
            plan->rank--;
        }
        plan->loops[plan->rank++] = {divisor_of(out->shape[axis] * joined),
                                     int(assay_integer_of(call, "before", axis)) * joined, int(x->shape[axis]) * joined,
                                     x_stride};
        plan->count *= out->shape[axis];
    }
    return true;
}

// Takes pairs of elements as one, or gives false if that would split or misalign any.
bool join_pairs(padding *plan, const void *out, const void *x, int64_t pair_bytes) {
    padded_loop &line = plan->loops[0];
    int64_t all = line.extent.value | line.before | line.inside;
    for (int i = 1; i < plan->rank; i++)
        all |= plan->loops[i].x_stride;
    if (all % 2 != 0 || (reinterpret_cast<uintptr_t>(out) | reinterpret_cast<uintptr_t>(x)) % pair_bytes != 0)
        return false;
    line = {divisor_of(line.extent.value / 2), line.before / 2, line.inside / 2, 1};
    for (int i = 1; i < plan->rank; i++)
        plan->loops[i].x_stride /= 2;
    plan->count /= 2;
    return true;
}

bool pad_in_one_pass(const assay_call *call) {
    const DLTensor *out = call->outputs[0], *x = call->inputs[0];
    padding plan = {0, {}, 0, dtype_pair_of(call->dtype, ASSAY_F64), assay_real_of(call, "value")};
    int64_t bytes = assay_element_bytes(out);
    if (assay_element_count(x) == 0 || !is_small(nest_of_axes(x)) || !is_small(nest_of_axes(out)) ||
        !find_loops(call, &plan) || plan.loops[0].x_stride != 1 || plan.loops[0].extent.value * bytes < VECTOR_BYTES)
        return false;
    while (bytes < 8 && join_pairs(&plan, out->data, x->data, 2 * bytes))
        bytes *= 2;
    with_bits(bytes, [&](auto zero) {
        using bits = decltype(zero);
        int blocks = static_cast<int>(divide_up(plan.count, SLOTS * BLOCK * full_width<bits>));
        launch(call->stream, pad_kernel<bits>, grid_of(blocks), BLOCK, plan, blocks, data_of<bits>(out),
               data_of<bits>(x));
    });
    return true;
}

void pad_in_parts(const assay_call *call) {
    view inside = view_of(call->outputs[0]), x = view_of(call->inputs[0]);
    double value = assay_real_of(call, "value");
    for (int axis = 0; axis < x.rank; axis++) {
        int64_t before = assay_integer_of(call, "before", axis), end = before + x.shape[axis];
        fill_view(call->stream, inside.slice(axis, 0, before), value);
        fill_view(call->stream, inside.slice(axis, end, inside.shape[axis] - end), value);
        inside = inside.slice(axis, before, x.shape[axis]);
    }
    copy_view(call->stream, inside, x);
}

} // namespace

assay_status run_pad(const assay_call *call, assay_error *error) {
    if (!pad_in_one_pass(call))
        pad_in_parts(call);
    return launch_status(call, error);
}
