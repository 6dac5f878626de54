// sum, mean, max, min and argmax. Threads read packs along whichever lies closer in memory, a row's terms or the rows.
// Terms in one loop are rows of row_summary.h. The kernels here take the other layouts, four packs at a time, and split
// few rows into shares in the same way.
#include "ops.h"
#include "reducers.h"
#include "row_summary.h"
#include "sweep.h"

namespace {

constexpr int LOADS = 4, VECTOR_LOADS = 8;
// Fewer packs than this are not worth a thread, when that costs a second launch.
constexpr int PACKS_PER_SHARE = 4 * LOADS;
constexpr int64_t MOST_SHARES = 16384;
enum { X, OUT };

// What row_summary.h needs to merge shares.
template <class Reducer> struct reduction_op {
    using summary = typename Reducer::state;

    Reducer reducer;

    DEVICE summary neutral() const { return reducer.start(); }
    DEVICE summary merge(summary a, summary b) const { return reducer.merge(a, b); }

    template <int count, class Pack> DEVICE summary take(summary so_far, const Pack &terms, int64_t position) const {
        auto term = [&](int i) { return Reducer::format::widen(terms.get(i)); };
        return reducer.template take<count>(so_far, term, position, 1);
    }

    DEVICE void conclude(const row_plan &plan, int64_t, const row_start &start, summary whole) const {
        static_cast<typename Reducer::output *>(plan.data[OUT])[start.of[OUT]] = reducer.result(whole);
    }
};

template <class Part, class Reducer, class Base = reduction_op<Reducer>> struct row_reduction : Base {
    using part = Part;
    using merging = Base;

    DEVICE typename Base::summary summarise_own(const Part &row) const {
        auto x = row.load(X, this->reducer.neutral());
        auto total = Base::neutral();
        if constexpr (std::is_same_v<Reducer, argmax_reducer<typename Part::format>> && Part::width > 1) {
            // Only the best pack is searched.
            auto best = Part::all(total.value).packs[0];
            int best_slot = 0;
            Part::every_slot([&](int slot, auto width) {
                auto top = largest_in<typename Part::format, width>(x.packs[slot]);
                if (Reducer::replaces(top, total.value)) {
                    total.value = top;
                    best = x.packs[slot];
                    best_slot = slot;
                }
            });
            return Base::template take<Part::width>(Base::neutral(), best, row.position(best_slot));
        } else {
            const Base &op = *this;
            Part::every_slot([&](int slot, auto width) {
                total = op.template take<width>(total, x.packs[slot], row.position(slot));
            });
            return total;
        }
    }
};

template <class Reducer> struct reduction_job : reduction_op<Reducer> {
    using bits = typename Reducer::format::bits;
    using state = typename Reducer::state;
    static constexpr int width = full_width<bits>;

    const bits *x;
    typename Reducer::output *out;
    state *partials; // [share][row]
    int64_t rows, shares;

    DEVICE bits filler() const { return Reducer::format::narrow(this->reducer.neutral()); }

    DEVICE void emit(state total, int64_t share, int64_t row, int64_t offset) const {
        if (shares > 1)
            partials[share * rows + row] = total;
        else
            out[offset] = this->reducer.result(total);
    }
};

// A team for each share of a row whose terms lie in several loops.
template <class Reducer, class Job = reduction_job<Reducer>>
__global__ void __launch_bounds__(BLOCK)
    along_terms_kernel(Job job, device_nest<2> rows, packed_nest<2, Job::width> terms, teams team, divisor row_blocks) {
    using term_pack = pack<typename Job::bits>;
    for (int64_t block = blockIdx.x; block < row_blocks.value * job.shares; block += gridDim.x) {
        division at = row_blocks.divide(block);
        int64_t share = at.quotient, row = team.number(at.remainder);
        int64_t packs = row < job.rows ? terms.packs : 0, round = team.size() * LOADS;
        offsets<2> start = rows.locate(row < job.rows ? row : 0);
        auto total = job.neutral();
        for (int64_t first = share * round + team.member(); first < packs; first += job.shares * round) {
            term_pack loaded[LOADS];
#pragma unroll
            for (int load = 0; load < LOADS; load++) {
                span<2> where = terms.find(first + load * team.size());
                loaded[load] =
                    term_pack::load(job.x + start.of[X] + where.offset[X], terms.step[X], where.count, job.filler());
            }
#pragma unroll
            for (const term_pack &each : loaded)
                total = job.template take<Job::width>(total, each, 0);
        }
        total = team.reduce(total, [&](auto a, auto b) { return job.merge(a, b); });
        if (row < job.rows && team.member() == 0)
            job.emit(total, share, row, start.of[OUT]);
    }
}

// A team for each share of a pack of rows. The teams are interleaved, so that neighbouring threads read neighbouring
// packs. Their members meet in shared memory, where a thread then merges each row.
template <class Reducer, class Job = reduction_job<Reducer>>
__global__ void LAUNCH_BOUNDS(BLOCK, 4)
    along_rows_kernel(Job job, packed_nest<2, Job::width> rows, device_nest<2> terms, teams team, divisor row_blocks) {
    using term_pack = pack<typename Job::bits>;
    auto &of_threads = block_shared<typename Job::state[Job::width][BLOCK]>();
    int place = threadIdx.x & (team.in_block() - 1), member = threadIdx.x * team.size() / BLOCK;
    for (int64_t block = blockIdx.x; block < row_blocks.value * job.shares; block += gridDim.x) {
        division at = row_blocks.divide(block);
        span<2> where = rows.find(at.remainder * team.in_block() + place);
        typename Job::state totals[Job::width];
#pragma unroll
        for (auto &total : totals)
            total = job.reducer.start();
        int64_t step = job.shares * team.size();
        int64_t first = at.quotient * team.size() + member;
        const auto *x = job.x + where.offset[X];
        auto take = [&](const auto &loaded) {
#pragma unroll
            for (int i = 0; i < Job::width; i++) {
                auto term = [&](int load) { return Reducer::format::widen(loaded[load].get(i)); };
                totals[i] = job.reducer.template take<sizeof loaded / sizeof *loaded>(totals[i], term, first, step);
            }
        };
        int64_t stride = terms.outer_stride[X];
        if (terms.inner_loops == 0 && stride % Job::width == 0 && term_pack::is_vector(x, rows.step[X], where.count))
            for (; first < terms.count; first += VECTOR_LOADS * step) {
                term_pack loaded[VECTOR_LOADS];
                int64_t left = terms.count - first, offset = first * stride;
#pragma unroll
                for (int load = 0; load < VECTOR_LOADS; load++, left -= step, offset += step * stride)
                    loaded[load] =
                        left > 0 ? *aligned_as<term_pack>(x + offset) : term_pack::gather(x, 0, 0, job.filler());
                take(loaded);
            }
#pragma unroll 1
        for (; first < terms.count && where.count > 0; first += 2 * step) {
            bool has_second = first + step < terms.count;
            term_pack loaded[] = {
                term_pack::load(x + terms.locate(first).of[X], rows.step[X], where.count, job.filler()),
                term_pack::load(x + terms.locate(has_second ? first + step : 0).of[X], rows.step[X],
                                has_second ? where.count : 0, job.filler())};
            take(loaded);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < Job::width; i++)
            of_threads[i][threadIdx.x] = totals[i];
        __syncthreads();
        for (int i = member; i < where.count; i += team.size()) {
            auto total = of_threads[i][place];
            for (int other = 1; other < team.size(); other++)
                total = job.reducer.merge(total, of_threads[i][other * team.in_block() + place]);
            job.emit(total, at.quotient, where.position + i, where.offset[OUT] + i * rows.step[OUT]);
        }
    }
}

int64_t count_packs(const loop_nest &nest, int64_t width) {
    int64_t length = innermost_extent(nest);
    return length ? nest_count(&nest) / length * divide_up(length, width) : 0;
}

// The loops in the memory order of x, which becomes the first operand. argmax has one axis, whose order that keeps.
loop_nest in_order_of_x(loop_nest nest) {
    std::swap(nest.stride[0], nest.stride[1]);
    return nest_in_memory_order(&nest, X);
}

// A call of one of this file's kernels, planned.
template <class Reducer> struct nested_job {
    using job_type = reduction_job<Reducer>;
    static constexpr int width = job_type::width;

    const assay_call *call;
    reduction_op<Reducer> op;
    loop_nest rows, terms;
    bool along_rows;
    teams team = {};
    int64_t blocks = 0; // for one share of every row
    int64_t shares = 1;

    nested_job &planned() {
        constexpr int64_t FEWEST_ABREAST = 8;
        int64_t threads = resident_threads(call) / 2, packs = count_packs(along_rows ? rows : terms, width);
        if (along_rows) {
            int64_t most = BLOCK / std::clamp<int64_t>(packs, 1, FEWEST_ABREAST);
            team = teams_of(std::min({threads / std::max<int64_t>(packs, 1), nest_count(&terms) / VECTOR_LOADS, most}));
        } else {
            team = teams_of(divide_up(packs, LOADS));
        }
        blocks = divide_up(along_rows ? packs : nest_count(&rows), team.in_block());
        int64_t useful = (along_rows ? nest_count(&terms) : packs) / (team.size() * PACKS_PER_SHARE);
        shares = std::clamp<int64_t>(std::min(threads / BLOCK / std::max<int64_t>(blocks, 1), useful), 1, MOST_SHARES);
        return *this;
    }

    size_t workspace_bytes() const {
        return shares > 1 ? shares * nest_count(&rows) * sizeof(typename Reducer::state) : 0;
    }

    void run() const {
        job_type job = {op,
                        data_of<typename job_type::bits>(call->inputs[0]),
                        data_of<typename Reducer::output>(call->outputs[0]),
                        static_cast<typename Reducer::state *>(call->workspace),
                        nest_count(&rows),
                        shares};
        if (along_rows)
            launch(call->stream, along_rows_kernel<Reducer>, grid_of(blocks * shares), BLOCK, job,
                   packed_nest_of<2, width>(rows), device_nest_of<2>(terms), team, divisor_of(blocks));
        else if constexpr (!std::is_same_v<Reducer, argmax_reducer<typename Reducer::format>>)
            launch(call->stream, along_terms_kernel<Reducer>, grid_of(blocks * shares), BLOCK, job,
                   device_nest_of<2>(rows), packed_nest_of<2, width>(terms), team, divisor_of(blocks));
        row_plan outputs = {device_nest_of<NEST_OPERANDS>(rows)};
        outputs.data[OUT] = job.out;
        merge_shares(call, outputs, op, shares);
    }
};

void take_step(row_step step) {
    const assay_call *call = step.call;
    row_operands tensors = {call->inputs[0], call->outputs[0]};
    row_geometry geometry = row_geometry_of(tensors[OUT], tensors[X], assay_axes_of(call));
    loop_nest rows = in_order_of_x(geometry.rows), terms = in_order_of_x(geometry.terms);
    bool along_rows = innermost_extent(rows) >= VECTOR_BYTES / assay_element_bytes(tensors[X]) &&
                      std::abs(innermost_stride(rows, X)) < std::abs(innermost_stride(terms, X));
    auto with_reducer = [&](auto reducer) {
        using Reducer = decltype(reducer);
        if (along_rows || terms.rank > 1)
            return step.take(nested_job<Reducer>{call, {reducer}, rows, terms, along_rows}.planned());
        row_layout layout = row_layout_of({rows, nest_count(&terms), {innermost_stride(terms, X)}}, tensors, 1 << X);
        with_part<typename Reducer::format, 8, row_access::ragged>(layout, [&](auto part) {
            step.take(summary_job(call, layout, row_reduction<typename decltype(part)::type, Reducer>{{reducer}}));
        });
    };
    reduction op = variant_of<reduction>(call);
    with_number(call->dtype, [&](auto format) {
        using Format = decltype(format);
        if (op == reduction::sum || op == reduction::mean)
            with_reducer(sum_reducer<Format>{
                static_cast<typename Format::wide>(op == reduction::mean ? nest_count(&terms) : 1)});
        else if (op == reduction::argmax)
            with_reducer(argmax_reducer<Format>{});
        else
            with_reducer(extreme_reducer<Format>{op == reduction::min});
    });
}

} // namespace

assay_status prepare_reduction(const assay_call *call, assay_plan *prepared, assay_error *) {
    take_step({call, prepared});
    return ASSAY_OK;
}

assay_status run_reduction(const assay_call *call, assay_error *error) {
    if (assay_element_count(call->outputs[0]) == 0)
        return ASSAY_OK;
    take_step({call, nullptr});
    return launch_status(call, error);
}
