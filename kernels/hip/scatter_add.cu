// scatter_add. Wide slices are summed by the threads of the row that they go to, so that each byte moves once: the
// entries that name a row are first linked into lists. Thin slices, and very many for each row, are added by atomics.
#include "lookup.h"
#include "ops.h"

namespace {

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
__global__ void __launch_bounds__(BLOCK)
    atomic_kernel(sweep<3, 1> plan, lookup rows, typename Format::wide *sums, const typename Format::bits *updates) {
    plan.run([&](const span<3> &where) { return where.count > 0 ? updates[where.offset[FROM]] : 0; },
             [&](const span<3> &where, typename Format::bits term) {
                 add_atomically(sums + where.offset[TO] + rows.row(where.offset[INDEX]) * rows.stride,
                                Format::widen(term));
             });
}

void add_by_atomics(const assay_call *call) {
    view out = view_of(call->outputs[0]), sums = out;
    bool sums_in_workspace = ASSAY_ONLY(call->dtype) & ASSAY_HALVES;
    if (sums_in_workspace) {
        sums = contiguous_view(call->workspace, ASSAY_F32, call->outputs[0]);
        cast_view(call->stream, sums, view_of(call->inputs[0]));
    } else {
        copy_unless_in_place(call);
    }
    auto plan = indexed_sweep<3, 1>(call, view_of(call->inputs[2]), FROM, sums);
    with_number(call->dtype, [&](auto format) {
        using Format = decltype(format);
        launch(call->stream, atomic_kernel<Format>, grid_of(plan.blocks), BLOCK, plan, lookup_of(call, sums),
               reinterpret_cast<typename Format::wide *>(sums.data), data_of<typename Format::bits>(call->inputs[2]));
    });
    if (sums_in_workspace)
        cast_view(call->stream, out, sums);
}

// A row has several lists, which a thread walks side by side to keep loads in flight.
constexpr int LISTS = 4, LEAST_LINE = 32, MOST_ENTRIES_OF_A_ROW = 64;
constexpr uint32_t NO_ENTRY = ~0U;

// The operands of the loops over the output. JOB counts along its indexed axis.
enum { OUT, X, UPDATES, JOB };

// The workspace has the heads of each row's lists, and then each entry's successor.
struct lists {
    lookup rows;
    int64_t entries, index_step, update_step, x_stride;
    uint32_t *heads, *next;

    DEVICE int64_t row_of(int64_t entry) const { return rows.row(entry * index_step); }
};

__global__ void __launch_bounds__(BLOCK) link_kernel(lists linked) {
    for (int64_t entry = thread_in_grid(); entry < linked.entries; entry += threads_in_grid())
        linked.next[entry] =
            atomicExch(&linked.heads[linked.row_of(entry) * LISTS + entry % LISTS], static_cast<uint32_t>(entry));
}

// A job is a row. With `by_entries` it is an entry, and the least of a row's heads does the work of that row.
template <class Format, class Bits = typename Format::bits, int width = full_width<Bits>>
__global__ void __launch_bounds__(BLOCK) sum_lists_kernel(packed_nest<4, width> nest, lists linked, bool by_entries,
                                                          Bits *out, const Bits *x, const Bits *updates) {
    for (int64_t number = thread_in_grid(); number < nest.packs; number += threads_in_grid()) {
        span<4> where = nest.is_small ? nest.template find<int>(number) : nest.find(number);
        int64_t job = where.offset[JOB], row = by_entries ? linked.row_of(job) : job;
        auto load = [&](const Bits *data, int operand) {
            return pack<Bits>::load(data + where.offset[operand], nest.step[operand], where.count);
        };
        pack<Bits> own = load(x + (row - job) * linked.x_stride, X);
        pack<uint32_t, LISTS> heads = aligned_as<pack<uint32_t, LISTS>>(linked.heads)[row];
        uint32_t(&entries)[LISTS] = heads.words;
        auto least = [&] { return smaller(smaller(entries[0], entries[1]), smaller(entries[2], entries[3])); };
        if (by_entries && least() != job)
            continue;
        // Adding -0 changes nothing, not even the sign of a zero.
        lanes<typename Format::wide, width> sums;
#pragma unroll
        for (auto &sum : sums.of)
            sum = negated(typename Format::wide{0});
        while (least() != NO_ENTRY) {
            pack<Bits> terms[LISTS];
            uint32_t next[LISTS];
#pragma unroll
            for (int list = 0; list < LISTS; list++) {
                if (entries[list] == NO_ENTRY)
                    continue;
                next[list] = linked.next[entries[list]];
                terms[list] = load(updates + entries[list] * linked.update_step, UPDATES);
            }
#pragma unroll
            for (int list = 0; list < LISTS; list++) {
                if (entries[list] == NO_ENTRY)
                    continue;
                entries[list] = next[list];
#pragma unroll
                for (int i = 0; i < width; i++)
                    sums.of[i] = plus(sums.of[i], Format::widen(terms[list].get(i)));
            }
        }
        pack_of<Format>([&](int i) {
            return plus(Format::widen(own.get(i)), sums.of[i]);
        }).store(out + where.offset[OUT] + (row - job) * linked.rows.stride, nest.step[OUT], where.count);
    }
}

// The loops over the index, as operand 0, and over the slices of `updates`.
loop_nest loops_of_entries(const assay_call *call) {
    const DLTensor *index = call->inputs[1], *updates = call->inputs[2];
    loop_nest nest = nest_empty();
    for (int i = 0; i < index->ndim; i++) {
        int64_t stride[NEST_OPERANDS] = {index->strides[i], updates->strides[assay_axis_of(call) + i]};
        nest_push(&nest, index->shape[i], stride);
    }
    return nest;
}

loop_nest loops_of_jobs(const assay_call *call, int64_t jobs) {
    const DLTensor *out = call->outputs[0], *x = call->inputs[0], *updates = call->inputs[2];
    int axis = assay_axis_of(call);
    loop_nest nest = nest_empty();
    for (int i = 0; i < out->ndim; i++) {
        int64_t stride[NEST_OPERANDS] = {out->strides[i], x->strides[i], 0, i == axis};
        if (i != axis)
            stride[UPDATES] = updates->strides[i < axis ? i : i + updates->ndim - out->ndim];
        nest_push(&nest, i == axis ? jobs : out->shape[i], stride);
    }
    return nest_in_memory_order(&nest, OUT);
}

int64_t count_rows(const assay_call *call) {
    return call->inputs[0]->shape[assay_axis_of(call)];
}

bool adds_by_lists(const assay_call *call) {
    int64_t entries = assay_element_count(call->inputs[1]), rows = count_rows(call);
    loop_nest jobs = loops_of_jobs(call, rows);
    return innermost_stride(jobs, JOB) == 0 && innermost_extent(jobs) >= LEAST_LINE &&
           loops_of_entries(call).rank <= 1 && entries < NO_ENTRY && entries / MOST_ENTRIES_OF_A_ROW < rows;
}

void add_by_lists(const assay_call *call) {
    view out = view_of(call->outputs[0]), x = view_of(call->inputs[0]);
    loop_nest entries = loops_of_entries(call);
    int64_t rows = count_rows(call);
    auto *heads = static_cast<uint32_t *>(call->workspace);
    lists linked = {lookup_of(call, out),         nest_count(&entries),           innermost_stride(entries, 0),
                    innermost_stride(entries, 1), x.strides[assay_axis_of(call)], heads,
                    heads + rows * LISTS};
    fill_view(call->stream, view{static_cast<char *>(call->workspace), ASSAY_I32, 1, {rows * LISTS}, {1}}, -1);
    launch(call->stream, link_kernel, grid_of(divide_up(linked.entries, BLOCK)), BLOCK, linked);
    // In place, a row that no entry names needs no visit.
    bool by_entries = out.data == x.data && linked.entries < rows;
    with_number(call->dtype, [&](auto format) {
        using bits = typename decltype(format)::bits;
        auto nest = packed_nest_of<4, full_width<bits>>(loops_of_jobs(call, by_entries ? linked.entries : rows));
        launch(call->stream, sum_lists_kernel<decltype(format)>, grid_of(divide_up(nest.packs, BLOCK)), BLOCK, nest,
               linked, by_entries, data_of<bits>(call->outputs[0]), data_of<bits>(call->inputs[0]),
               data_of<bits>(call->inputs[2]));
    });
}

} // namespace

assay_status prepare_scatter_add(const assay_call *call, assay_plan *plan, assay_error *) {
    if (assay_element_count(call->inputs[2]) == 0)
        return ASSAY_OK;
    if (adds_by_lists(call))
        plan->workspace_bytes = (count_rows(call) * LISTS + assay_element_count(call->inputs[1])) * sizeof(uint32_t);
    else if (ASSAY_ONLY(call->dtype) & ASSAY_HALVES)
        plan->workspace_bytes = assay_element_count(call->outputs[0]) * sizeof(float);
    return ASSAY_OK;
}

assay_status run_scatter_add(const assay_call *call, assay_error *error) {
    if (assay_element_count(call->inputs[2]) == 0)
        copy_unless_in_place(call);
    else if (adds_by_lists(call))
        add_by_lists(call);
    else
        add_by_atomics(call);
    return launch_status(call, error);
}
