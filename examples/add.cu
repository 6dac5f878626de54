// A CUDA kernel: add of f16, eight elements at a time.
//     nvcc -O2 -arch=native -shared -Xcompiler -fPIC $(pkg-config --cflags assay) add.cu -o add.so
//     assay check --plugin add.so --filter 'add *'
#include <algorithm>
#include <assay/plugin.h>
#include <cuda_fp16.h>

struct alignas(16) eight_halves {
    __half at[8];
};

static __global__ void add_vectors(const eight_halves *a, const eight_halves *b, eight_halves *out, int64_t vectors) {
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < vectors;
         i += (int64_t)gridDim.x * blockDim.x) {
        eight_halves sum = a[i], other = b[i];
        for (int lane = 0; lane < 8; lane++)
            sum.at[lane] = __float2half_rn(__half2float(sum.at[lane]) + __half2float(other.at[lane]));
        out[i] = sum;
    }
}

static assay_status supports(const assay_call *call, assay_error *error) {
    int64_t count = assay_element_count(call->outputs[0]);
    if (assay_element_count(call->inputs[0]) != count || assay_element_count(call->inputs[1]) != count)
        return assay_fail(error, ASSAY_UNSUPPORTED, "it does not broadcast");
    return count % 8 == 0 ? ASSAY_OK : assay_fail(error, ASSAY_UNSUPPORTED, "it takes only whole vectors of 8");
}

static assay_status add(const assay_call *call, assay_error *error) {
    int64_t vectors = assay_element_count(call->outputs[0]) / 8;
    unsigned blocks = (unsigned)std::min<int64_t>(vectors / 256 + 1, 1 << 20);
    add_vectors<<<blocks, 256, 0, (cudaStream_t)call->stream>>>((const eight_halves *)call->inputs[0]->data,
                                                                (const eight_halves *)call->inputs[1]->data,
                                                                (eight_halves *)call->outputs[0]->data, vectors);
    cudaError_t status = cudaGetLastError();
    return status == cudaSuccess ? ASSAY_OK : assay_fail(error, ASSAY_DEVICE_FAULT, "%s", cudaGetErrorString(status));
}

static const assay_kernel kernels[] = {
    {ASSAY_KERNEL("add", ASSAY_ONLY(ASSAY_F16), add), .supports = supports, .contiguous = true, .alignment = 16},
};

ASSAY_BACKEND_PLUGIN("mine", "cuda", kernels)
