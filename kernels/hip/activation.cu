// rsqrt, silu and gelu_tanh, and the gates swiglu and geglu, with the gradient of the first.
#include "elementwise.h"
#include "operations.h"

namespace {

// (1 + tanh(z)) / 2 is the sigmoid of 2z.
template <class Real> DEVICE Real gelu_tanh(Real x) {
    return x * sigmoid(static_cast<Real>(2 * M_2_SQRTPI * M_SQRT1_2) * (x + static_cast<Real>(0.044715) * x * x * x));
}

template <class Real> struct activations {
    activation op;

    template <class Each> DEVICE auto apply(Each each) const {
        if (op == activation::rsqrt)
            return each([](Real x) { return 1 / sqrt(x); });
        if (op == activation::silu)
            return each([](Real x) { return x * sigmoid(x); });
        return each([](Real x) { return gelu_tanh(x); });
    }
};

template <class Real> struct gates {
    activation op;

    template <class Each> DEVICE auto apply(Each each) const {
        if (op == activation::silu)
            return each([](Real a, Real b) { return a * sigmoid(a) * b; });
        return each([](Real a, Real b) { return gelu(a) * b; });
    }
};

// Both gradients have the layout of operand 0. One that is NULL is left out.
template <class Format, class Bits = typename Format::bits>
__global__ void __launch_bounds__(BLOCK)
    swiglu_gradient_kernel(sweep<4, full_width<Bits>> plan, Bits *grad_a, Bits *grad_b, const Bits *all_a,
                           const Bits *all_b, const Bits *grads) {
    struct inputs {
        pack<Bits> a, b, grad;
    };
    plan.run(
        [&](const span<4> &where) {
            return inputs{plan.load(all_a, 1, where), plan.load(all_b, 2, where), plan.load(grads, 3, where)};
        },
        [&](const span<4> &where, const inputs &loaded) {
            auto a = lanes_of<Format>(loaded.a), b = lanes_of<Format>(loaded.b), grad = lanes_of<Format>(loaded.grad);
            pack<Bits> of_a = pack_of<Format>([&](int i) {
                auto gate = sigmoid(a.of[i]);
                return grad.of[i] * (b.of[i] * gate * (1 + a.of[i] * (1 - gate)));
            });
            pack<Bits> of_b = pack_of<Format>([&](int i) { return grad.of[i] * (a.of[i] * sigmoid(a.of[i])); });
            if (grad_a)
                plan.store(grad_a, where, of_a);
            if (grad_b)
                plan.store(grad_b, where, of_b);
        });
}

void launch_swiglu_gradient(const assay_call *call, const DLTensor *grad_a, const DLTensor *grad_b) {
    const DLTensor *out = grad_a ? grad_a : grad_b, *const *inputs = call->inputs;
    with_float(call->dtype, [&](auto format) {
        using bits = typename decltype(format)::bits;
        auto plan = sweep_of<4, full_width<bits>>(elementwise_nest(out, inputs, 3), out->data, sizeof(bits));
        launch(call->stream, swiglu_gradient_kernel<decltype(format)>, grid_of(plan.blocks), BLOCK, plan,
               data_of<bits>(grad_a), data_of<bits>(grad_b), data_of<bits>(inputs[0]), data_of<bits>(inputs[1]),
               data_of<bits>(inputs[2]));
    });
}

} // namespace

assay_status run_activation(const assay_call *call, assay_error *error) {
    with_float(call->dtype, [&](auto format) {
        using wide = typename decltype(format)::wide;
        launch_unary<decltype(format)>(call, activations<wide>{variant_of<activation>(call)});
    });
    return launch_status(call, error);
}

assay_status run_gate(const assay_call *call, assay_error *error) {
    with_float(call->dtype, [&](auto format) {
        using wide = typename decltype(format)::wide;
        launch_binary<decltype(format)>(call, gates<wide>{variant_of<activation>(call)});
    });
    return launch_status(call, error);
}

assay_status run_swiglu_backward(const assay_call *call, assay_error *error) {
    const DLTensor *grad_a = call->outputs[0], *grad_b = call->outputs[1];
    if (std::equal(grad_a->strides, grad_a->strides + grad_a->ndim, grad_b->strides)) {
        launch_swiglu_gradient(call, grad_a, grad_b);
    } else {
        launch_swiglu_gradient(call, grad_a, nullptr);
        launch_swiglu_gradient(call, nullptr, grad_b);
    }
    return launch_status(call, error);
}
