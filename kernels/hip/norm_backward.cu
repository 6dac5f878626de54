// The gradients of the norms. The teams are only as many as the device keeps resident, and each goes through many rows.
// It writes their grad_x, and adds up the gradients of the weight and the bias in its registers. A second kernel sums
// those of all teams. Rows of several chunks are first read once more, for their summaries.
#include "moments.h"
#include "ops.h"
#include "read_ahead.h"
#include "row_summary.h"

namespace {

enum { GRAD = RESIDUAL + 1, GRAD_X };

// A thread's sums take up to 64 registers, so a processor holds this many threads.
constexpr int GRADIENT_THREADS = 512;

template <class Wide> struct gradient_moments {
    moments<Wide> of_x;
    Wide weighted, products; // the sums of grad times weight, and of that times the deviation of x
};

// As an op of row_summary.h, it leaves each row's summary in the workspace.
template <class Part, bool centred> struct norm_gradient {
    using part = Part;
    using merging = norm_gradient;
    using wide = typename Part::wide;
    using values = typename Part::values;
    using summary = gradient_moments<wide>;

    line<typename Part::format> weight;
    wide epsilon, per_element;
    summary *of_rows;

    DEVICE summary summarise(const part &row, const values &x, const values &grad, const values &factors) const {
        wide centre = centred ? mean_of(row, x) : 0;
        sums<wide, centred ? 3 : 2> totals = {};
        row.each([&](int slot, int i) {
            wide deviation = x(slot, i) - centre, weighted = grad(slot, i) * factors(slot, i);
            totals.of[0] = multiply_add(deviation, deviation, totals.of[0]);
            totals.of[1] = multiply_add(weighted, deviation, totals.of[1]);
            if constexpr (centred)
                totals.of[2] += weighted;
        });
        totals = row.plan.team.sum(totals);
        summary made = {{static_cast<wide>(row.count), centre, totals.of[0]}, 0, totals.of[1]};
        if constexpr (centred)
            made.weighted = totals.of[2];
        return made;
    }

    // The leader speaks for its team.
    DEVICE summary summarise_own(const part &row) const {
        summary of_team = summarise(row, norm_input<!centred>(row), row.load(GRAD), row.load_or(weight, 1));
        return row.leads() ? of_team : neutral();
    }

    DEVICE summary neutral() const { return {}; }

    DEVICE summary merge(summary a, summary b) const {
        moments<wide> both = a.of_x.merged(b.of_x);
        auto recentred = [&](summary own) { return own.products + (own.of_x.centre - both.centre) * own.weighted; };
        return {both, a.weighted + b.weighted, recentred(a) + recentred(b)};
    }

    DEVICE void conclude(const row_plan &, int64_t row, const row_start &, summary whole) const {
        of_rows[row] = whole;
    }
};

template <class Wide, int count> struct alignas(count * sizeof(Wide)) aligned_sums : sums<Wide, count> {};

// Each strand's sums over its rows: those for the weight if that has a gradient, and then those for the bias.
template <class Wide> struct column_sums {
    Wide *data;
    int64_t strands, weight_columns, columns; // both rounded up to whole vectors
};

struct next_rows {
    read_ahead of[GRAD + 1];
};

// Adds up the sums of the block's teams. The whole block must call it.
template <class Part, class Wide>
DEVICE void store_sums(const Part &row, Wide *to, const Wide (&own)[Part::slots][Part::width]) {
    constexpr int RUN = Part::width < full_width<Wide> ? Part::width : full_width<Wide>, RUNS = Part::width / RUN;
    const row_teams &team = row.plan.team;
    auto &of_threads = block_shared<aligned_sums<Wide, RUN>[Part::slots][GRADIENT_THREADS]>();
#pragma unroll
    for (int run = 0; run < RUNS; run++) {
        __syncthreads();
#pragma unroll
        for (int slot = 0; slot < Part::slots; slot++)
#pragma unroll
            for (int i = 0; i < RUN; i++)
                of_threads[slot][team.place() * team.size + team.member()].of[i] = own[slot][run * RUN + i];
        __syncthreads();
#pragma unroll 1
        for (int slot = team.place(); slot < Part::slots && row.has(slot); slot += team.in_block) {
            aligned_sums<Wide, RUN> total = {};
            for (int place = 0; place < team.in_block; place++)
                total = {total + of_threads[slot][place * team.size + team.member()]};
            *aligned_as<decltype(total)>(to + row.position(slot) + run * RUN) = total;
        }
    }
}

// `strands` blocks share the rows of one chunk.
template <class Part, bool centred, class Wide = typename Part::wide>
__global__ void LAUNCH_BOUNDS(GRADIENT_THREADS, 1)
    gradient_kernel(int64_t first_item, row_plan plan, norm_gradient<Part, centred> op, divisor strands,
                    column_sums<Wide> columns, next_rows ahead) {
    division at = strands.divide(first_item + blockIdx.x);
    Wide of_weight[Part::slots][Part::width] = {}, of_bias[Part::slots][Part::width] = {};
    for (int64_t block = at.remainder; block < plan.blocks; block += strands.value) {
        Part row(plan, plan.team.number(block), at.quotient);
        auto grad = row.load(GRAD), x = norm_input<!centred>(row), factors = row.load_or(op.weight, 1);
        if (threadIdx.x == 0)
#pragma unroll
            for (const read_ahead &each : ahead.of)
                each.at(block);
        auto whole =
            plan.chunks == 1 ? op.summarise(row, x, grad, factors) : op.of_rows[row.is_there() ? row.number : 0];
        Wide scale = 1 / sqrt(whole.of_x.squares * op.per_element + op.epsilon);
        Wide shift = whole.weighted * op.per_element, slope = whole.products * op.per_element * scale;
        row.assign(x, [&](int slot, int i) {
            Wide normal = (centred ? x(slot, i) - whole.of_x.centre : x(slot, i)) * scale;
            Wide weighted =
                centred ? multiply_add(grad(slot, i), factors(slot, i), -shift) : grad(slot, i) * factors(slot, i);
            of_weight[slot][i] = multiply_add(grad(slot, i), normal, of_weight[slot][i]);
            of_bias[slot][i] += grad(slot, i);
            return scale * multiply_add(-normal, slope, weighted);
        });
        row.store(GRAD_X, x);
    }
    Part first(plan, 0, at.quotient);
    if (columns.weight_columns > 0)
        store_sums(first, columns.data + at.remainder * columns.columns, of_weight);
    if (centred && columns.columns > columns.weight_columns)
        store_sums(first, columns.data + at.remainder * columns.columns + columns.weight_columns, of_bias);
}

// A team for each vector of columns.
template <class Format, class Wide = typename Format::wide>
__global__ void __launch_bounds__(LARGEST_INTERLEAVED_BLOCK)
    column_kernel(int64_t first_item, row_teams team, column_sums<Wide> columns, int64_t length,
                  line<Format> grad_weight, line<Format> grad_bias) {
    constexpr int WIDTH = full_width<Wide>;
    int64_t first = team.number(first_item + blockIdx.x) * WIDTH;
    int terms = first < columns.columns ? static_cast<int>(columns.strands) : 0;
    sums<Wide, WIDTH> totals = {};
#pragma unroll 4
    for (int term = team.member(); term < terms; term += team.size) {
        auto loaded = *aligned_as<aligned_sums<Wide, WIDTH>>(columns.data + term * columns.columns + first);
        totals = totals + loaded;
    }
    totals = team.sum(totals);
    if (first >= columns.columns || team.member() > 0)
        return;
    line<Format> gradient = first < columns.weight_columns ? grad_weight : grad_bias;
    first -= first < columns.weight_columns ? 0 : columns.weight_columns;
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        if (first + i < length)
            gradient.set(first + i, totals.of[i]);
}

// The workspace has the shares and the summaries of long rows, and then the sums of the columns.
template <class Part, bool centred> struct gradient_job {
    using format = typename Part::format;
    using wide = typename Part::wide;
    using op_type = norm_gradient<Part, centred>;

    const assay_call *call;
    const row_layout &layout;
    const DLTensor *grad_weight, *grad_bias;
    row_plan plan;
    int64_t strands;
    column_sums<wide> columns = {};
    size_t summaries_at = 0, columns_at = 0;

    gradient_job(const assay_call *of_call, const row_layout &of_layout)
        : call(of_call), layout(of_layout), grad_weight(call->outputs[1]),
          grad_bias(centred ? call->outputs[2] : nullptr),
          plan(row_plan_of<Part>(call, layout, {GRADIENT_THREADS, BLOCK, 0})) {
        int64_t resident = call->device->processors * (GRADIENT_THREADS / (plan.team.size * plan.team.in_block));
        strands = std::min(std::max<int64_t>(resident / plan.chunks, 1), plan.blocks);
        int64_t rounded = divide_up(plan.length, full_width<wide>) * full_width<wide>;
        columns.strands = strands;
        columns.weight_columns = grad_weight ? rounded : 0;
        columns.columns = columns.weight_columns + (grad_bias ? rounded : 0);
        if (plan.chunks > 1) {
            summaries_at = summary_job(call, layout, op_type{}).workspace_bytes();
            columns_at = divide_up(summaries_at + plan.rows.count * sizeof(typename op_type::summary), VECTOR_BYTES) *
                         VECTOR_BYTES;
        }
        columns.data = workspace_at<wide>(columns_at);
    }

    size_t workspace_bytes() const { return columns_at + columns.strands * columns.columns * sizeof(wide); }

    template <class Element> Element *workspace_at(size_t offset) const {
        return call->workspace ? reinterpret_cast<Element *>(static_cast<char *>(call->workspace) + offset) : nullptr;
    }

    void run() const {
        if (plan.length == 0)
            return;
        op_type op = {line_of<format>(call->inputs[1]), static_cast<wide>(assay_real_of(call, "eps")),
                      static_cast<wide>(1.0 / plan.length), workspace_at<typename op_type::summary>(summaries_at)};
        next_rows ahead = {};
        if (plan.chunks > 1)
            summary_job(call, layout, op).run();
        for (int i = X; i <= GRAD && plan.chunks == 1; i++)
            ahead.of[i] = read_ahead_of(call, layout.tensors[i], plan.blocks, strands);
        launch_items(call, gradient_kernel<Part, centred>, plan.chunks * strands, plan.team.block(), plan, op,
                     divisor_of(strands), columns, ahead);

        constexpr int ABREAST = 4, TERMS_OF_A_MEMBER = 2;
        int64_t members =
            std::clamp<int64_t>(columns.strands / TERMS_OF_A_MEMBER, 1, LARGEST_INTERLEAVED_BLOCK / ABREAST);
        row_teams team = row_teams_of(call, static_cast<int>(members), ABREAST);
        launch_items(call, column_kernel<format>, divide_up(columns.columns, team.in_block * full_width<wide>),
                     team.block(), team, columns, plan.length, line_of<format>(grad_weight),
                     line_of<format>(grad_bias));
    }
};

template <class Format, bool centred> void take_step(row_step step) {
    const assay_call *call = step.call;
    const DLTensor *x = call->inputs[0], *residual = centred ? nullptr : call->inputs[2];
    row_layout layout = row_layout_of(x->ndim - 1, {x, residual, call->inputs[3], call->outputs[0]}, ~0U);
    layout.vectors[0] = call->inputs[1];
    with_part<Format, 4, row_access::vectors>(
        layout, [&](auto part) { step.take(gradient_job<typename decltype(part)::type, centred>(call, layout)); });
}

void take_step(row_step step) {
    bool centred = variant_of<norm_kind>(step.call) == norm_kind::layer;
    with_float(step.call->dtype, [&](auto format) {
        centred ? take_step<decltype(format), true>(step) : take_step<decltype(format), false>(step);
    });
}

} // namespace

assay_status prepare_norm_backward(const assay_call *call, assay_plan *prepared, assay_error *) {
    take_step({call, prepared});
    return ASSAY_OK;
}

assay_status run_norm_backward(const assay_call *call, assay_error *error) {
    take_step({call, nullptr});
    return launch_status(call, error);
}
