// sum, mean, max, min and argmax. Threads read packs along whichever lies closer in memory, a row's terms or the rows,
// four packs at a time. Where the rows are too few to fill the device, each is split into interleaved shares, and a
// second kernel merges the shares in a fixed order.
#include "ops.h"
#include "reducers.h"
#include "sweep.h"
#include "team.h"

namespace {

constexpr int LOADS = 4;
// Fewer packs than this are not worth a thread, when that costs a second launch.
constexpr int PACKS_PER_SHARE = 4 * LOADS;
constexpr int64_t MOST_SHARES = 16384;
enum { OUT, X };

template <class Reducer> struct reduction_job {
    using bits = typename Reducer::format::bits;
    using state = typename Reducer::state;
    static constexpr int width = full_width<bits>;

    Reducer reducer;
    const bits *x;
    typename Reducer::output *out;
    state *partials; // [share][row]
    int64_t rows, shares;

    DEVICE state start() const { return reducer.state_of(reducer.neutral(), 0); }
    DEVICE bits filler() const { return Reducer::format::narrow(reducer.neutral()); }

    DEVICE state take(state so_far, bits term, int64_t position) const {
        return reducer.merge(so_far, reducer.state_of(Reducer::format::widen(term), position));
    }

    DEVICE state across_team(teams team, state own) const {
        return team.reduce(own, [&](state a, state b) { return reducer.merge(a, b); });
    }

    DEVICE void emit(state total, int64_t share, int64_t row, int64_t offset) const {
        if (shares > 1)
            partials[share * rows + row] = total;
        else
            out[offset] = reducer.result(total);
    }
};

// A team for each share of a row. Terms that are contiguous need no search, and with the registers that this saves,
// more threads are resident.
template <class Reducer, bool contiguous, class Job = reduction_job<Reducer>>
__global__ void __launch_bounds__(BLOCK)
    along_terms_kernel(Job job, device_nest<2> rows, packed_nest<2, Job::width> terms, teams team, divisor row_blocks) {
    using term_pack = pack<typename Job::bits>;
    for (int64_t block = blockIdx.x; block < row_blocks.value * job.shares; block += gridDim.x) {
        division at = row_blocks.divide(block);
        int64_t share = at.quotient, row = team.number(at.remainder);
        int64_t packs = row < job.rows ? terms.packs : 0;
        offsets<2> start = rows.locate(row < job.rows ? row : 0);
        const auto *x = job.x + start.of[X];
        bool is_dense = contiguous && term_pack::is_vector(x, 1, Job::width);
        int64_t vectors = is_dense ? terms.length / Job::width : 0, round = team.size() * LOADS;

        auto fetch = [&](int64_t number) {
            int64_t at = number * Job::width;
            if constexpr (contiguous)
                return term_pack::load(x + at, 1, at_most(Job::width, terms.length - at), job.filler());
            span<2> where = terms.find(number);
            return term_pack::load(x + where.offset[X], terms.step[X], where.count, job.filler());
        };
        auto total = job.start();
        auto take = [&](const term_pack &loaded, int64_t number) {
#pragma unroll
            for (int i = 0; i < Job::width; i++)
                total = job.take(total, loaded.get(i), number * Job::width + i);
        };
        for (int64_t first = share * round + team.member(); first < packs; first += job.shares * round) {
            term_pack loaded[LOADS];
            if (first + (LOADS - 1) * team.size() < vectors) {
#pragma unroll
                for (int load = 0; load < LOADS; load++)
                    loaded[load] = *aligned_as<term_pack>(x + (first + load * team.size()) * Job::width);
            } else {
#pragma unroll
                for (int load = 0; load < LOADS; load++)
                    loaded[load] = fetch(first + load * team.size());
            }
#pragma unroll
            for (int load = 0; load < LOADS; load++)
                take(loaded[load], first + load * team.size());
        }
        total = job.across_team(team, total);
        if (row < job.rows && team.member() == 0)
            job.emit(total, share, row, start.of[OUT]);
    }
}

// A thread for each share of a pack of rows.
template <class Reducer, class Job = reduction_job<Reducer>>
__global__ void __launch_bounds__(BLOCK)
    along_rows_kernel(Job job, packed_nest<2, Job::width> rows, device_nest<2> terms, divisor row_packs) {
    using term_pack = pack<typename Job::bits>;
    for (int64_t thread = thread_in_grid(); thread < row_packs.value * job.shares; thread += threads_in_grid()) {
        division at = row_packs.divide(thread);
        span<2> where = rows.find(at.remainder);
        typename Job::state totals[Job::width];
#pragma unroll
        for (auto &total : totals)
            total = job.start();
        for (int64_t first = at.quotient; first < terms.count; first += LOADS * job.shares) {
            term_pack loaded[LOADS];
#pragma unroll
            for (int load = 0; load < LOADS; load++) {
                int64_t term = first + load * job.shares;
                bool exists = term < terms.count;
                const auto *x = job.x + where.offset[X] + terms.locate(exists ? term : 0).of[X];
                loaded[load] = term_pack::load(x, rows.step[X], exists ? where.count : 0, job.filler());
            }
#pragma unroll
            for (int load = 0; load < LOADS; load++)
#pragma unroll
                for (int i = 0; i < Job::width; i++)
                    totals[i] = job.take(totals[i], loaded[load].get(i), first + load * job.shares);
        }
#pragma unroll
        for (int i = 0; i < Job::width; i++)
            if (i < where.count)
                job.emit(totals[i], at.quotient, where.position + i, where.offset[OUT] + i * rows.step[OUT]);
    }
}

// A team for each row.
template <class Reducer>
__global__ void __launch_bounds__(BLOCK) merge_kernel(reduction_job<Reducer> job, device_nest<2> rows, teams team) {
    int64_t row = team.number(blockIdx.x);
    int shares = row < job.rows ? static_cast<int>(job.shares) : 0;
    auto total = job.start();
#pragma unroll 8
    for (int share = team.member(); share < shares; share += team.size())
        total = job.reducer.merge(total, job.partials[share * job.rows + row]);
    total = job.across_team(team, total);
    if (row < job.rows && team.member() == 0)
        job.out[rows.locate(row).of[OUT]] = job.reducer.result(total);
}

struct reduction_plan {
    loop_nest rows, terms;
    bool along_rows;
    teams team;
    int64_t groups; // blocks of rows, or packs of them
    int64_t shares;
};

int64_t count_packs(const loop_nest &nest, int64_t width) {
    int64_t length = innermost_extent(nest);
    return length ? nest_count(&nest) / length * divide_up(length, width) : 0;
}

reduction_plan plan_of(const assay_call *call) {
    // argmax has a single axis, whose order the sorting keeps.
    row_geometry geometry = row_geometry_of(call->outputs[0], call->inputs[0], assay_axes_of(call));
    reduction_plan plan = {nest_in_memory_order(&geometry.rows, X), nest_in_memory_order(&geometry.terms, X)};
    int64_t width = VECTOR_BYTES / assay_element_bytes(call->inputs[0]), wanted, useful;
    plan.along_rows = innermost_extent(plan.rows) >= width &&
                      std::abs(innermost_stride(plan.rows, X)) < std::abs(innermost_stride(plan.terms, X));
    if (plan.along_rows) {
        plan.groups = count_packs(plan.rows, width);
        wanted = resident_threads(call);
        useful = nest_count(&plan.terms) / PACKS_PER_SHARE;
    } else {
        int64_t packs = count_packs(plan.terms, width);
        plan.team = teams_of(divide_up(packs, LOADS));
        plan.groups = divide_up(nest_count(&plan.rows), plan.team.in_block());
        wanted = 6 * resident_threads(call) / BLOCK;
        useful = packs / (int64_t{BLOCK} * PACKS_PER_SHARE);
    }
    plan.shares = std::clamp<int64_t>(std::min(wanted / std::max<int64_t>(plan.groups, 1), useful), 1, MOST_SHARES);
    return plan;
}

template <class Reducer> void launch_reduction(const assay_call *call, const reduction_plan &plan, Reducer reducer) {
    using Job = reduction_job<Reducer>;
    device_nest<2> rows = device_nest_of<2>(plan.rows);
    Job job = {reducer,
               data_of<typename Job::bits>(call->inputs[0]),
               data_of<typename Reducer::output>(call->outputs[0]),
               static_cast<typename Job::state *>(call->workspace),
               rows.count,
               plan.shares};
    bool contiguous = plan.terms.rank == 1 && innermost_stride(plan.terms, X) == 1;
    if (plan.along_rows)
        launch(call->stream, along_rows_kernel<Reducer>, grid_of(divide_up(plan.groups * plan.shares, BLOCK)), BLOCK,
               job, packed_nest_of<2, Job::width>(plan.rows), device_nest_of<2>(plan.terms), divisor_of(plan.groups));
    else
        launch(call->stream, contiguous ? along_terms_kernel<Reducer, true> : along_terms_kernel<Reducer, false>,
               grid_of(plan.groups * plan.shares), BLOCK, job, rows, packed_nest_of<2, Job::width>(plan.terms),
               plan.team, divisor_of(plan.groups));
    // Rows are only split when they are few, so one grid covers them.
    teams team = teams_of(divide_up(plan.shares, 16));
    if (plan.shares > 1)
        launch(call->stream, merge_kernel<Reducer>, dim3(divide_up(rows.count, team.in_block())), BLOCK, job, rows,
               team);
}

} // namespace

assay_status prepare_reduction(const assay_call *call, assay_plan *prepared, assay_error *) {
    reduction_plan plan = plan_of(call);
    size_t state_bytes = variant_of<reduction>(call) == reduction::argmax ? sizeof(argmax_reducer<f64>::state)
                                                                          : sizeof(sum_reducer<f64>::state);
    if (plan.shares > 1)
        prepared->workspace_bytes = plan.shares * nest_count(&plan.rows) * state_bytes;
    return ASSAY_OK;
}

assay_status run_reduction(const assay_call *call, assay_error *error) {
    if (assay_element_count(call->outputs[0]) == 0)
        return ASSAY_OK;
    reduction_plan plan = plan_of(call);
    reduction op = variant_of<reduction>(call);
    with_number(call->dtype, [&](auto format) {
        using Format = decltype(format);
        auto denominator = static_cast<typename Format::wide>(op == reduction::mean ? nest_count(&plan.terms) : 1);
        if (op == reduction::sum || op == reduction::mean)
            launch_reduction(call, plan, sum_reducer<Format>{denominator});
        else if (op == reduction::argmax)
            launch_reduction(call, plan, argmax_reducer<Format>{});
        else
            launch_reduction(call, plan, extreme_reducer<Format>{op == reduction::min});
    });
    return launch_status(call, error);
}
