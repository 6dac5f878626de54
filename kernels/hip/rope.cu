// rope. A thread has two packs of a head's pairs, or one of the elements past them, so it can work in place. Heads are
// visited in the output's memory order. The tables are small, and come from the cache.
#include "ops.h"
#include "pack.h"
#include "small_nest.h"

namespace {

enum { OUT, X, COSINES, SINES };

struct rotation {
    device_nest<4> heads;
    void *data[4];
    int64_t step[4];
    bool is_f32[4];
    int64_t length, pairs;
    int64_t turning_threads; // of a head
    divisor threads;         // those, and then the ones that copy
    bool interleaved;
};

// A plain head has only whole and aligned packs, in a small nest, so nothing needs a test.
template <class Format, bool is_plain> struct head {
    using bits = typename Format::bits;
    using index = std::conditional_t<is_plain, int, int64_t>;
    static constexpr int width = full_width<bits>;
    const rotation &plan;
    decltype(locate(plan.heads, index{})) start;

    // These two take the elements from `first` on that lie before `end`.
    template <class Stored = bits, int count = width>
    DEVICE pack<Stored, count> load(int operand, index first, index end) const {
        const auto *data = static_cast<const Stored *>(plan.data[operand]);
        if constexpr (is_plain)
            return *aligned_as<pack<Stored, count>>(data + (start.of[operand] + first));
        else
            return pack<Stored, count>::gather(data + start.of[operand] + first * plan.step[operand],
                                               plan.step[operand], at_most(count, end - first));
    }

    DEVICE void store(index first, index end, pack<bits> stored) const {
        auto *data = static_cast<bits *>(plan.data[OUT]);
        if constexpr (is_plain)
            stored.store_whole(data + (start.of[OUT] + first));
        else
            stored.store(data + start.of[OUT] + first * plan.step[OUT], plan.step[OUT], at_most(width, end - first));
    }

    // A pack's worth of a table, in equal parts that start at `firsts`.
    template <class Table, int parts> DEVICE auto table_as(int operand, const index (&firsts)[parts]) const {
        constexpr int count = width / parts;
        lanes<typename Format::wide, width> found;
#pragma unroll
        for (int part = 0; part < parts; part++) {
            auto loaded = load<typename Table::bits, count>(operand, firsts[part], plan.pairs);
#pragma unroll
            for (int i = 0; i < count; i++)
                found.of[part * count + i] = Table::widen(loaded.get(i));
        }
        return found;
    }

    template <int parts> DEVICE auto table(int operand, const index (&firsts)[parts]) const {
        return plan.is_f32[operand] ? table_as<f32>(operand, firsts) : table_as<Format>(operand, firsts);
    }

    DEVICE void turn_halves(index thread) const {
        index first = thread * width, pairs = plan.pairs;
        pack<bits> low = load(X, first, pairs), high = load(X, pairs + first, 2 * pairs);
        auto cosine = table(COSINES, {first}), sine = table(SINES, {first});
        auto a = lanes_of<Format>(low), b = lanes_of<Format>(high);
        store(first, pairs, pack_of<Format>([&](int i) { return a.of[i] * cosine.of[i] - b.of[i] * sine.of[i]; }));
        store(pairs + first, 2 * pairs,
              pack_of<Format>([&](int i) { return a.of[i] * sine.of[i] + b.of[i] * cosine.of[i]; }));
    }

    DEVICE void turn_neighbours(index thread) const {
        index end = 2 * plan.pairs, firsts[] = {thread * width, (thread + index(plan.turning_threads)) * width};
        pack<bits> loaded[] = {load(X, firsts[0], end), load(X, firsts[1], end)};
        index first_pairs[] = {firsts[0] >> 1, firsts[1] >> 1};
        auto cosines = table(COSINES, first_pairs), sines = table(SINES, first_pairs);
#pragma unroll
        for (int slot = 0; slot < 2; slot++) {
            auto x = lanes_of<Format>(loaded[slot]);
            loaded[slot] = pack_of<Format>([&](int i) {
                auto a = x.of[i & ~1], b = x.of[i | 1];
                auto cosine = cosines.of[(slot * width + i) / 2], sine = sines.of[(slot * width + i) / 2];
                return i % 2 ? a * sine + b * cosine : a * cosine - b * sine;
            });
        }
        store(firsts[0], end, loaded[0]);
        store(firsts[1], end, loaded[1]);
    }

    DEVICE void copy(index thread) const {
        index first = 2 * index(plan.pairs) + thread * width;
        store(first, plan.length, load(X, first, plan.length));
    }
};

template <class Head> __global__ void __launch_bounds__(BLOCK) rope_kernel(rotation plan, int64_t threads) {
    using index = typename Head::index;
    for (index i = thread_in_grid(); i < index(threads); i += threads_in_grid()) {
        auto place = divide(plan.threads, i);
        Head own = {plan, locate(plan.heads, place.quotient)};
        index past_pairs = place.remainder - index(plan.turning_threads);
        if (past_pairs >= 0)
            own.copy(past_pairs);
        else if (plan.interleaved)
            own.turn_neighbours(place.remainder);
        else
            own.turn_halves(place.remainder);
    }
}

loop_nest loops_of_heads(const DLTensor *const (&tensors)[4]) {
    loop_nest nest = nest_empty();
    for (int axis = 0; axis < 3; axis++) {
        int64_t stride[NEST_OPERANDS];
        for (int i = 0; i < 4; i++)
            stride[i] = broadcast_stride(tensors[i], 4 - axis);
        nest_push(&nest, tensors[OUT]->shape[axis], stride);
    }
    return nest_in_memory_order(&nest, OUT);
}

// `loops` are those of the heads.
bool has_plain_heads(const rotation &plan, loop_nest loops, const DLTensor *const (&tensors)[4], int width) {
    bool is_plain = plan.pairs % width == 0 && plan.length % width == 0;
    for (int i = 0; i < 4; i++) {
        is_plain = is_plain && plan.step[i] == 1 &&
                   has_aligned_lines(loops, i, loops.rank, plan.data[i], assay_element_bytes(tensors[i]), width);
        loops.stride[i][loops.rank] = 1;
    }
    loops.extent[loops.rank++] = plan.length;
    return is_plain && is_small(loops);
}

} // namespace

assay_status run_rope(const assay_call *call, assay_error *error) {
    const DLTensor *const tensors[] = {call->outputs[0], call->inputs[0], call->inputs[1], call->inputs[2]};
    loop_nest loops = loops_of_heads(tensors);
    rotation plan = {device_nest_of<4>(loops)};
    for (int i = 0; i < 4; i++) {
        plan.data[i] = tensors[i]->data;
        plan.step[i] = broadcast_stride(tensors[i], 1);
        plan.is_f32[i] = assay_dtype_of(tensors[i]) == ASSAY_F32;
    }
    int width = static_cast<int>(VECTOR_BYTES / assay_element_bytes(tensors[X]));
    plan.length = tensors[X]->shape[3];
    plan.pairs = tensors[COSINES]->shape[1];
    plan.turning_threads = divide_up(plan.pairs, width);
    plan.threads = divisor_of(plan.turning_threads + divide_up(plan.length - 2 * plan.pairs, width));
    plan.interleaved = assay_integer_of(call, "interleaved", 0) != 0;
    int64_t threads = plan.length ? plan.heads.count * plan.threads.value : 0;
    bool is_plain = has_plain_heads(plan, loops, tensors, width);
    with_float(call->dtype, [&](auto format) {
        using Format = decltype(format);
        launch(call->stream, is_plain ? rope_kernel<head<Format, true>> : rope_kernel<head<Format, false>>,
               grid_of(divide_up(threads, BLOCK)), BLOCK, plan, threads);
    });
    return launch_status(call, error);
}
