// softmax, log_softmax and cross_entropy, and the gradients of softmax and of that loss.
#include "ops.h"
#include "reducers.h"
#include "row_kernel.h"

#include <float.h>

namespace {

enum { X, GRAD, RESULT, LABELS };

// For a difference from the maximum. The rounding of the product is no larger than that of the difference.
template <class Wide> DEVICE Wide exponential(Wide difference) {
    if constexpr (std::is_same_v<Wide, float>)
        return quick_exp2(difference * static_cast<float>(M_LOG2E));
    else
        return exp(difference);
}

// The maximum ignores NaN, and is never -inf, so a chunk of -inf adds nothing. A NaN or +inf makes the total NaN. A row
// of -inf has the total 0, which makes each op's result NaN.
template <class Part> struct on_exponentials {
    using part = Part;
    using wide = typename part::wide;
    using values = typename part::values;
    using of_rows = sums<wide, part::rows>;
    struct summary {
        of_rows top, total; // the largest logit, and the sum of exp(x - top)
    };

    template <class Value> static DEVICE of_rows for_rows(Value value) {
        of_rows made;
#pragma unroll
        for (int row = 0; row < part::rows; row++)
            made.of[row] = value(row);
        return made;
    }

    static DEVICE wide lowest_top() {
        return static_cast<wide>(sizeof(wide) == 4 ? -FLT_MAX : -DBL_MAX);
    }
    static DEVICE of_rows higher(of_rows a, of_rows b) {
        return for_rows([&](int row) { return fmax(a.of[row], b.of[row]); });
    }

    DEVICE values load(const part &row) const {
        return row.load(X, -INFINITY);
    }
    DEVICE summary neutral() const {
        return {for_rows([](int) { return lowest_top(); }), {}};
    }

    DEVICE summary merge(summary a, summary b) const {
        auto total = [&](int row) {
            bool rises = a.top.of[row] < b.top.of[row];
            wide factor = exponential(-fabs(a.top.of[row] - b.top.of[row]));
            return multiply_add(rises ? a.total.of[row] : b.total.of[row], factor,
                                rises ? b.total.of[row] : a.total.of[row]);
        };
        return {higher(a.top, b.top), for_rows(total)};
    }

    // CUDA 12.0 crashes if the inner lambda converts `width` itself.
    DEVICE of_rows own_top(const values &x) const {
        of_rows top = neutral().top;
        part::every_slot([&](int slot, auto width) {
            top = higher(top, for_rows([&](int row) {
                             return part::rows > 1
                                        ? x(slot, row)
                                        : largest_in<typename part::format, decltype(width)::value>(x.packs[slot]);
                         }));
        });
        return top;
    }

    DEVICE of_rows own_total(const part &row, const values &x, of_rows top) const {
        of_rows total = {};
        row.each(
            [&](int slot, int i) { total.of[i % part::rows] += exponential(x(slot, i) - top.of[i % part::rows]); });
        return total;
    }

    DEVICE summary summarise(const part &row, const values &x) const {
        of_rows top =
            row.plan.team.reduce(own_top(x), neutral().top, [](of_rows a, of_rows b) { return higher(a, b); });
        return {top, row.plan.team.sum(own_total(row, x, top))};
    }
};

template <class Part, class Base = on_exponentials<Part>> struct softmax : Base {
    bool is_logarithm;

    DEVICE void finish(const Part &row, typename Part::values &x, typename Base::summary whole) const {
        auto shifted = [&](int slot, int i) { return x(slot, i) - whole.top.of[i % Part::rows]; };
        if (is_logarithm) {
            auto logarithm = Base::for_rows([&](int each) { return log(whole.total.of[each]); });
            row.assign(x, [&](int slot, int i) { return shifted(slot, i) - logarithm.of[i % Part::rows]; });
        } else {
            auto scale = Base::for_rows([&](int each) { return 1 / whole.total.of[each]; });
            row.assign(x, [&](int slot, int i) { return exponential(shifted(slot, i)) * scale.of[i % Part::rows]; });
        }
        row.store(RESULT, x);
    }
};

struct labels {
    bool are_wide;
    int64_t ignored;

    DEVICE int64_t of(const row_plan &plan, const row_start &start) const {
        return are_wide ? plan.line_at<i64>(start, LABELS)[0] : plan.line_at<i32>(start, LABELS)[0];
    }
};

template <class Part, class Base = on_exponentials<Part>> struct loss : Base {
    using merging = loss;
    labels label;

    DEVICE typename Base::summary summarise_own(const Part &row) const {
        auto x = Base::load(row);
        auto top = Base::own_top(x);
        return {top, Base::own_total(row, x, top)};
    }

    DEVICE void conclude(const row_plan &plan, int64_t, const row_start &start, typename Base::summary whole) const {
        int64_t own = label.of(plan, start);
        auto x = plan.line_at<typename Part::format>(start, X);
        plan.line_at<f32>(start, RESULT)
            .set(0, own == label.ignored ? 0 : (whole.top.of[0] - x[own]) + log(whole.total.of[0]));
    }
};

template <class Part, class Base = on_exponentials<Part>> struct loss_gradient : Base {
    labels label;

    DEVICE void finish(const Part &row, typename Part::values &x, typename Base::summary whole) const {
        int64_t own = label.of(row.plan, row.start);
        typename Part::wide grad = row.template of<f32>(GRAD)[0], scale = 1 / whole.total.of[0];
        auto weight = [&](auto logit) { return exponential(logit - whole.top.of[0]) * scale; };
        row.each_slot([&](int slot) {
            int64_t to_label = own - row.position(slot);
            int place = static_cast<uint64_t>(to_label) < Part::width ? static_cast<int>(to_label) : -1;
            x.packs[slot] = pack_of<typename Part::format, Part::width>(
                [&](int i) { return grad * (i == place ? weight(x(slot, i)) - 1 : weight(x(slot, i))); });
        });
        if (own == label.ignored)
            x = {};
        row.store(RESULT, x);
    }
};

// Its first operand is the saved softmax.
template <class Part> struct softmax_gradient {
    using part = Part;
    using summary = typename Part::wide; // the sum of the weights times their gradients
    struct operands {
        typename part::values weights, grad;
    };

    DEVICE operands load(const part &row) const { return {row.load(X), row.load(GRAD)}; }
    DEVICE summary neutral() const { return 0; }
    DEVICE summary merge(summary a, summary b) const { return a + b; }

    DEVICE summary summarise(const part &row, const operands &held) const {
        summary total = 0;
        row.each([&](int slot, int i) { total = multiply_add(held.weights(slot, i), held.grad(slot, i), total); });
        return row.plan.team.sum(total);
    }

    DEVICE void finish(const part &row, operands &held, summary total) const {
        row.assign(held.grad, [&](int slot, int i) { return held.weights(slot, i) * (held.grad(slot, i) - total); });
        row.store(RESULT, held.grad);
    }
};

template <class Format> void take_step(row_step step) {
    const assay_call *call = step.call;
    const DLTensor *const *in = call->inputs, *out = call->outputs[0];
    logit_op op = variant_of<logit_op>(call);
    if (op == logit_op::softmax || op == logit_op::log_softmax) {
        row_layout layout = row_layout_of(assay_axis_of(call), {in[0], nullptr, out}, 1 << X | 1 << RESULT);
        return with_part<Format, 8, row_access::ragged, row_access::across>(layout, [&](auto part) {
            step.take(row_job(call, layout, softmax<typename decltype(part)::type>{{}, op == logit_op::log_softmax}));
        });
    }
    if (op == logit_op::softmax_gradient) {
        row_layout layout = row_layout_of(assay_axis_of(call), {in[1], in[2], out}, 1 << X | 1 << GRAD | 1 << RESULT);
        return with_part<Format, 4, row_access::ragged>(layout, [&](auto part) {
            step.take(row_job(call, layout, softmax_gradient<typename decltype(part)::type>{}));
        });
    }
    labels label = {assay_dtype_of(in[1]) == ASSAY_I64, assay_integer_of(call, "ignore", 0)};
    if (op == logit_op::loss) {
        row_layout layout = row_layout_of(1, {in[0], nullptr, out, in[1]}, 1 << X);
        return with_part<Format, 8, row_access::ragged>(layout, [&](auto part) {
            step.take(summary_job(call, layout, loss<typename decltype(part)::type>{{}, label}));
        });
    }
    row_layout layout = row_layout_of(1, {in[0], in[2], out, in[1]}, 1 << X | 1 << RESULT);
    with_part<Format, 8, row_access::ragged>(layout, [&](auto part) {
        step.take(row_job(call, layout, loss_gradient<typename decltype(part)::type>{{}, label}));
    });
}

} // namespace

assay_status prepare_logits(const assay_call *call, assay_plan *prepared, assay_error *) {
    with_float(call->dtype, [&](auto format) { take_step<decltype(format)>({call, prepared}); });
    return ASSAY_OK;
}

assay_status run_logits(const assay_call *call, assay_error *error) {
    with_float(call->dtype, [&](auto format) { take_step<decltype(format)>({call, nullptr}); });
    return launch_status(call, error);
}
