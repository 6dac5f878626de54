// A HIP kernel: square of f32. Name your own card's architecture.
//     export HIP_PLATFORM=amd
//     hipcc -O2 --offload-arch=gfx90a -shared -fPIC $(pkg-config --cflags assay) square.hip -o square.so
//     assay check --plugin square.so --filter 'square *'
#include <algorithm>
#include <assay/plugin.h>
#include <hip/hip_runtime.h>

static __global__ void square_elements(const float *x, float *out, int64_t count) {
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += (int64_t)gridDim.x * blockDim.x)
        out[i] = x[i] * x[i];
}

static assay_status square(const assay_call *call, assay_error *error) {
    int64_t count = assay_element_count(call->outputs[0]);
    unsigned blocks = (unsigned)std::min<int64_t>(count / 256 + 1, 1 << 20);
    square_elements<<<blocks, 256, 0, (hipStream_t)call->stream>>>((const float *)call->inputs[0]->data,
                                                                   (float *)call->outputs[0]->data, count);
    hipError_t status = hipGetLastError();
    return status == hipSuccess ? ASSAY_OK : assay_fail(error, ASSAY_DEVICE_FAULT, "%s", hipGetErrorString(status));
}

static const assay_kernel kernels[] = {
    {ASSAY_KERNEL("square", ASSAY_ONLY(ASSAY_F32), square), .contiguous = true},
};

ASSAY_BACKEND_PLUGIN("mine", "hip", kernels)
