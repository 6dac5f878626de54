// rope. A thread has a pack's worth of a head's pairs, or a pack of the elements past them, so it can work in place.
// Heads are visited in the output's memory order. The tables are small, and come from the cache.
#include "nest.h"
#include "ops.h"
#include "pack.h"

namespace {

enum { OUT, X, COSINES, SINES };

struct rotation {
    device_nest<4> heads;
    void *data[4];
    int64_t step[4];
    bool is_f32[4];
    int64_t length, pairs;
    int64_t packs_of_pairs;
    divisor packs; // of a head: those of pairs, and then those that are copied
    bool interleaved;
};

template <class Format, class Bits = typename Format::bits, int width = full_width<Bits>> struct head {
    using values = lanes<typename Format::wide, width>;
    const rotation &plan;
    offsets<4> start;

    // These two take the elements from `first` on that lie before `end`.
    template <class Stored = Bits> DEVICE pack<Stored, width> load(int operand, int64_t first, int64_t end) const {
        const Stored *data = static_cast<const Stored *>(plan.data[operand]) + start.of[operand];
        return pack<Stored, width>::load(data + first * plan.step[operand], plan.step[operand],
                                         at_most(width, end - first));
    }

    DEVICE void store(int64_t first, int64_t end, pack<Bits> stored) const {
        Bits *data = static_cast<Bits *>(plan.data[OUT]) + start.of[OUT];
        stored.store(data + first * plan.step[OUT], plan.step[OUT], at_most(width, end - first));
    }

    DEVICE values table(int operand, int64_t first) const {
        if (!plan.is_f32[operand])
            return lanes_of<Format>(load(operand, first, plan.pairs));
        pack<uint32_t, width> loaded = load<uint32_t>(operand, first, plan.pairs);
        values found;
#pragma unroll
        for (int i = 0; i < width; i++)
            found.of[i] = f32::widen(loaded.get(i));
        return found;
    }

    // The pairs lie in two packs: a half in each, or interleaved through both.
    template <bool interleaved> DEVICE void turn(int64_t first_pair) const {
        int64_t first = interleaved ? 2 * first_pair : first_pair, second = first + (interleaved ? width : plan.pairs);
        int64_t end = 2 * plan.pairs, first_end = interleaved ? end : plan.pairs;
        pack<Bits> loaded[] = {load(X, first, first_end), load(X, second, end)};
        values cosine = table(COSINES, first_pair), sine = table(SINES, first_pair);
        auto x = [&](int place) { return Format::widen(loaded[place / width].get(place % width)); };
        auto turned = [&](int place) {
            int pair = interleaved ? place / 2 : place % width;
            int a = interleaved ? 2 * pair : pair, b = a + (interleaved ? 1 : width);
            return place == a ? x(a) * cosine.of[pair] - x(b) * sine.of[pair]
                              : x(a) * sine.of[pair] + x(b) * cosine.of[pair];
        };
        store(first, first_end, pack_of<Format>(turned));
        store(second, end, pack_of<Format>([&](int i) { return turned(width + i); }));
    }
};

template <class Format> __global__ void __launch_bounds__(BLOCK) rope_kernel(rotation plan) {
    constexpr int width = full_width<typename Format::bits>;
    for (int64_t i = thread_in_grid(); i < plan.heads.count * plan.packs.value; i += threads_in_grid()) {
        division place = plan.packs.divide(i);
        head<Format> own = {plan, plan.heads.locate(place.quotient)};
        if (place.remainder >= plan.packs_of_pairs) {
            int64_t first = 2 * plan.pairs + (place.remainder - plan.packs_of_pairs) * width;
            own.store(first, plan.length, own.load(X, first, plan.length));
        } else if (plan.interleaved) {
            own.template turn<true>(place.remainder * width);
        } else {
            own.template turn<false>(place.remainder * width);
        }
    }
}

device_nest<4> heads_of(const DLTensor *const (&tensors)[4]) {
    loop_nest nest = nest_empty();
    for (int axis = 0; axis < 3; axis++) {
        int64_t stride[NEST_OPERANDS];
        for (int i = 0; i < 4; i++)
            stride[i] = broadcast_stride(tensors[i], 4 - axis);
        nest_push(&nest, tensors[OUT]->shape[axis], stride);
    }
    return device_nest_of<4>(nest_in_memory_order(&nest, OUT));
}

} // namespace

assay_status run_rope(const assay_call *call, assay_error *error) {
    const DLTensor *const tensors[] = {call->outputs[0], call->inputs[0], call->inputs[1], call->inputs[2]};
    rotation plan = {heads_of(tensors)};
    for (int i = 0; i < 4; i++) {
        plan.data[i] = tensors[i]->data;
        plan.step[i] = broadcast_stride(tensors[i], 1);
        plan.is_f32[i] = assay_dtype_of(tensors[i]) == ASSAY_F32;
    }
    int64_t width = VECTOR_BYTES / assay_element_bytes(tensors[X]);
    plan.length = tensors[X]->shape[3];
    plan.pairs = tensors[COSINES]->shape[1];
    plan.packs_of_pairs = divide_up(plan.pairs, width);
    plan.packs = divisor_of(plan.packs_of_pairs + divide_up(plan.length - 2 * plan.pairs, width));
    plan.interleaved = assay_integer_of(call, "interleaved", 0) != 0;
    with_float(call->dtype, [&](auto format) {
        launch(call->stream, rope_kernel<decltype(format)>,
               grid_of(divide_up(plan.heads.count * plan.packs.value, BLOCK)), BLOCK, plan);
    });
    return launch_status(call, error);
}
