// conv2d of halves with a window of one pixel, where the pixels come last. That is the matmul of the weights by each
// image as it lies, which needs no copy.
#include "convolutions.h"
#include "cuda/matmul/kernels.h"
#include "hip/windows.h"

namespace {

// A view of a tensor as [images][channels][pixels], or of the weights as a single such matrix.
struct matrices {
    int64_t shape[3], strides[3];
    DLTensor tensor;

    matrices(const DLTensor *from, bool is_weights)
        : shape{from->shape[0], from->shape[1], from->shape[2] * from->shape[3]}, strides{from->strides[0],
                                                                                          from->strides[1], 1},
          tensor(*from) {
        tensor.ndim = is_weights ? 2 : 3;
        tensor.shape = shape;
        tensor.strides = strides;
    }
    matrices(const matrices &) = delete;
};

assay_status convolve(const assay_call *call, assay_plan *plan, assay_error *error) {
    conv_geometry conv = conv_geometry_of(call);
    if (!is_pointwise(conv) || !is_short_convolution(call, conv) || !has_pixel_vectors(call->inputs[0]) ||
        !has_pixel_vectors(call->outputs[0]))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes only windows of one pixel, with aligned planes");
    matrices w(call->inputs[1], true), x(call->inputs[0], false), out(call->outputs[0], false);
    const DLTensor *operands[] = {&w.tensor, &x.tensor, &out.tensor};
    assay_call product = *call;
    product.inputs = operands;
    product.outputs = operands + 2;
    return biased_matmul_of_halves(&product, call->inputs[2], plan, error);
}

} // namespace

assay_status prepare_planar_conv2d(const assay_call *call, assay_plan *plan, assay_error *error) {
    return convolve(call, plan, error);
}

assay_status run_planar_conv2d(const assay_call *call, assay_error *error) {
    return convolve(call, nullptr, error);
}
