// The sums of the rows of an f32 matrix, as a backend for each fault that the emulator must catch, and one without.
#include "hip/portable.h"

namespace {

enum class fault { none, lanes_32, no_barrier, skipped_barrier, skipped_shuffle, unset_shared, misaligned, tall_grid };

constexpr int THREADS = 128;

struct alignas(16) four_floats {
    float of[4];
};

__device__ float own_sum(fault planted, const float *row, int64_t length) {
    bool in_vectors = planted == fault::misaligned || reinterpret_cast<uintptr_t>(row) % 16 == 0;
    int64_t vectors = in_vectors ? length / 4 : 0;
    float sum = 0;
    for (int64_t i = threadIdx.x; i < vectors; i += THREADS)
        for (float term : aligned_as<four_floats>(row + 4 * i)->of)
            sum += term;
    for (int64_t i = 4 * vectors + threadIdx.x; i < length; i += THREADS)
        sum += row[i];
    return sum;
}

__global__ void row_sum_kernel(fault planted, const float *x, int64_t length, float *out) {
    int64_t row = planted == fault::tall_grid ? blockIdx.y : blockIdx.x;
    float sum = own_sum(planted, x + row * length, length);
    if (planted == fault::skipped_shuffle && threadIdx.x >= length)
        return;
    for (int lanes = planted == fault::lanes_32 ? 16 : wave_size() / 2; lanes > 0; lanes /= 2)
        sum += shuffle_xor(sum, lanes);

    auto &of_wave = block_shared<float[THREADS / 32 + 1]>();
    if (threadIdx.x % wave_size() == 0)
        of_wave[threadIdx.x / wave_size()] = sum;
    else if (planted == fault::skipped_barrier)
        return;
    if (planted != fault::no_barrier)
        __syncthreads();
    if (threadIdx.x > 0)
        return;
    // The slot after the last wave's would be harmless if shared memory started as zeros.
    int slots = THREADS / wave_size() + (planted == fault::unset_shared);
    for (int slot = 1; slot < slots; slot++)
        sum += of_wave[slot];
    out[row] = sum;
}

assay_status supports(const assay_call *call, assay_error *error) {
    const DLTensor *x = call->inputs[0];
    if (x->ndim == 2 && assay_axes_of(call) == 2 && x->shape[0] > 0 && assay_is_contiguous(x) &&
        assay_is_contiguous(call->outputs[0]))
        return ASSAY_OK;
    return assay_fail(error, ASSAY_UNSUPPORTED, "only the rows of a contiguous matrix");
}

template <fault planted> assay_status run(const assay_call *call, assay_error *error) {
    const DLTensor *x = call->inputs[0];
    unsigned rows = x->shape[0];
    launch(call->stream, row_sum_kernel, planted == fault::tall_grid ? dim3(1, rows) : dim3(rows), THREADS, planted,
           static_cast<const float *>(x->data), x->shape[1], static_cast<float *>(call->outputs[0]->data));
    return launch_status(call, error);
}

template <fault planted> assay_backend backend(const char *name) {
    static const assay_kernel sum = {sizeof sum, "sum", ASSAY_ONLY(ASSAY_F32), run<planted>, nullptr, supports};
    return {sizeof(assay_backend), name, GPU_KIND, &sum, 1};
}

} // namespace

const assay_plugin *assay_plugin_entry(void) {
    static const assay_backend backends[] = {
        backend<fault::none>("sound"),
        backend<fault::lanes_32>("lanes_32"),
        backend<fault::no_barrier>("no_barrier"),
        backend<fault::skipped_barrier>("skipped_barrier"),
        backend<fault::skipped_shuffle>("skipped_shuffle"),
        backend<fault::unset_shared>("unset_shared"),
        backend<fault::misaligned>("misaligned"),
        backend<fault::tall_grid>("tall_grid"),
    };
    static const assay_plugin plugin = {sizeof plugin, ASSAY_ABI_VERSION, backends, ASSAY_COUNT(backends)};
    return &plugin;
}
