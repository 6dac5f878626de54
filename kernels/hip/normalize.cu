// layernorm and rmsnorm, which is the one that is not centred on the mean.
#include "moments.h"
#include "ops.h"
#include "row_kernel.h"

namespace {

enum { OUT = RESIDUAL + 1, SUM };

template <class Part, bool centred> struct normalisation {
    using part = Part;
    using wide = typename Part::wide;
    using values = typename Part::values;
    using summary = moments<wide>;

    line<typename Part::format> weight, bias;
    wide epsilon, per_element;

    DEVICE values load(const part &row) const { return norm_input<!centred>(row); }
    DEVICE summary neutral() const { return {}; }
    DEVICE summary merge(summary a, summary b) const { return a.merged(b); }

    DEVICE summary summarise(const part &row, const values &x) const {
        wide centre = centred ? mean_of(row, x) : 0, squares = 0;
        row.each([&](int slot, int i) { squares = multiply_add(x(slot, i) - centre, x(slot, i) - centre, squares); });
        return {static_cast<wide>(row.count), centre, row.plan.team.sum(squares)};
    }

    DEVICE void finish(const part &row, values &x, summary whole) const {
        if (!centred && row.plan.data[SUM])
            row.store(SUM, x);
        values factors = row.load_or(weight, 1), terms = centred ? row.load_or(bias, 0) : values{};
        wide scale = 1 / sqrt(whole.squares * per_element + epsilon);
        row.assign(x, [&](int slot, int i) {
            if constexpr (centred)
                return multiply_add((x(slot, i) - whole.centre) * scale, factors(slot, i), terms(slot, i));
            else
                return x(slot, i) * scale * factors(slot, i);
        });
        row.store(OUT, x);
    }
};

template <class Format, bool centred> void take_step(row_step step) {
    const assay_call *call = step.call;
    const DLTensor *x = call->inputs[0], *weight = call->inputs[1], *bias = centred ? call->inputs[2] : nullptr;
    const DLTensor *residual = centred ? nullptr : call->inputs[2], *sum = centred ? nullptr : call->outputs[1];
    row_layout layout = row_layout_of(x->ndim - 1, {x, residual, call->outputs[0], sum}, ~0U);
    layout.vectors[0] = weight;
    layout.vectors[1] = bias;
    with_part<Format, 4, row_access::vectors>(layout, [&](auto part) {
        using wide = typename Format::wide;
        normalisation<typename decltype(part)::type, centred> op = {
            line_of<Format>(weight), line_of<Format>(bias), static_cast<wide>(assay_real_of(call, "eps")),
            static_cast<wide>(1.0 / std::max<int64_t>(layout.length, 1))};
        step.take(row_job(call, layout, op));
    });
}

void take_step(row_step step) {
    bool centred = variant_of<norm_kind>(step.call) == norm_kind::layer;
    with_float(step.call->dtype, [&](auto format) {
        centred ? take_step<decltype(format), true>(step) : take_step<decltype(format), false>(step);
    });
}

} // namespace

assay_status prepare_norm(const assay_call *call, assay_plan *prepared, assay_error *) {
    take_step({call, prepared});
    return ASSAY_OK;
}

assay_status run_norm(const assay_call *call, assay_error *error) {
    take_step({call, nullptr});
    return launch_status(call, error);
}
