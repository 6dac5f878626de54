// The faults that need a GPU or its emulator, in plain kernels for neg, sum, softmax and scatter_add. With ASSAY_FAULT
// set, `faulty` is that fault's kernel and `sound` the same without the fault. Otherwise `sound` has all four.
#include "common/geometry.h"
#include "fault.h"
#include "hip/portable.h"

namespace {

constexpr int THREADS = 256, MOST_WAVES = 32, PARTS = 16;
constexpr int64_t SPLIT_LENGTH = 4096;
#ifdef GPU_EMULATED
constexpr int64_t MOST_ELEMENTS = 1 << 17, MOST_ROWS = 64;
#else
constexpr int64_t MOST_ELEMENTS = 1 << 26, MOST_ROWS = 1 << 22;
#endif

__device__ int64_t offset_of(const loop_nest &nest, int operand, int64_t visit) {
    int64_t offset = 0;
    for (int loop = nest.rank - 1; loop >= 0 && visit > 0; loop--) {
        offset += visit % nest.extent[loop] * nest.stride[operand][loop];
        visit /= nest.extent[loop];
    }
    return offset;
}

__device__ int64_t thread_number() {
    return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

// Flips the given bits: the sign of an f32, or none for a copy.
__global__ void flip_kernel(loop_nest nest, int64_t count, const uint32_t *x, uint32_t *out, uint32_t bits) {
    if (int64_t i = thread_number(); i < count)
        out[offset_of(nest, 0, i)] = x[offset_of(nest, 1, i)] ^ bits;
}

__global__ void scatter_add_kernel(fault planted, index_geometry geometry, int64_t count, const void *index, bool wide,
                                   const unsigned *updates, unsigned *out) {
    int64_t i = thread_number();
    if (i >= count)
        return;
    int64_t at = offset_of(geometry.nest, 2, i);
    int64_t row = wide ? static_cast<const int64_t *>(index)[at] : static_cast<const int32_t *>(index)[at];
    unsigned *slot = out + offset_of(geometry.nest, 1, i) + (row < 0 ? row + geometry.extent : row) * geometry.stride;
    if (planted == SCATTER_ADD_PLAIN)
        *slot += updates[offset_of(geometry.nest, 0, i)];
    else
        atomicAdd(slot, updates[offset_of(geometry.nest, 0, i)]);
}

// Every thread gets the block's sum, or its maximum.
__device__ float across_block(fault planted, float value, bool maximum) {
    for (int lanes = planted == SUM_32_LANES ? 16 : wave_size() / 2; lanes > 0; lanes /= 2) {
        float other = shuffle_xor(value, lanes);
        value = maximum ? fmaxf(value, other) : value + other;
    }
    // Volatile, so that the barriers alone order these accesses.
    volatile float *of_wave = block_shared<float[MOST_WAVES]>();
    if (threadIdx.x % wave_size() == 0)
        of_wave[threadIdx.x / wave_size()] = value;
    if (planted != SUM_NO_BARRIER)
        __syncthreads();
    value = of_wave[0];
    for (unsigned wave = 1; wave < blockDim.x / (planted == SOFTMAX_64_LANES ? 64 : wave_size()); wave++)
        value = maximum ? fmaxf(value, of_wave[wave]) : value + of_wave[wave];
    if (planted != SOFTMAX_SCRATCH_REUSED)
        __syncthreads();
    return value;
}

// A block sums one of the gridDim.z parts of a row. With several, the sums go to `partials`.
__global__ void sum_kernel(fault planted, row_geometry geometry, int64_t length, const float *x, float *out,
                           float *partials) {
    int64_t row = blockIdx.x + blockIdx.y;
    x += offset_of(geometry.rows, 1, row);
    out += offset_of(geometry.rows, 0, row);
    float sum = 0;
    for (int64_t k = blockIdx.z * THREADS + threadIdx.x; k < length; k += gridDim.z * THREADS)
        sum += x[offset_of(geometry.terms, 1, k)];
    sum = across_block(planted, sum, false);
    if (threadIdx.x == 0 && gridDim.z > 1 && planted == SUM_FLOAT_ATOMICS && fabsf(sum) > 0x1p-100F)
        atomicAdd(partials + row * PARTS, sum);
    else if (threadIdx.x == 0 && gridDim.z > 1)
        partials[row * PARTS + 1 + blockIdx.z] = sum;
    else if (threadIdx.x == 0)
        *out = sum;
}

__global__ void clear_kernel(int64_t count, float *partials) {
    if (int64_t i = thread_number(); i < count)
        partials[i] = 0;
}

__global__ void merge_kernel(loop_nest rows, int64_t count, const float *partials, float *out) {
    int64_t row = thread_number();
    if (row >= count)
        return;
    float sum = 0;
    for (int part = 0; part < PARTS; part++)
        sum += partials[row * PARTS + part];
    out[offset_of(rows, 0, row)] = sum;
}

__global__ void __launch_bounds__(1024)
    softmax_kernel(fault planted, row_geometry geometry, int64_t length, const float *x, float *out) {
    x += offset_of(geometry.rows, 1, blockIdx.x);
    out += offset_of(geometry.rows, 0, blockIdx.x);
    int64_t x_step = geometry.terms.stride[1][0], out_step = geometry.terms.stride[0][0];
    float top = -INFINITY, sum = 0;
    for (int64_t k = threadIdx.x; k < length; k += blockDim.x)
        top = fmaxf(top, x[k * x_step]);
    top = across_block(planted, top, true);
    for (int64_t k = threadIdx.x; k < length; k += blockDim.x)
        sum += expf(x[k * x_step] - top);
    sum = across_block(planted, sum, false);
    for (int64_t k = threadIdx.x; k < length; k += blockDim.x)
        out[k * out_step] = expf(x[k * x_step] - top) / sum;
}

fault fault_of(const assay_call *call) {
    return *static_cast<const fault *>(call->data);
}

void *stream_unless(const assay_call *call, fault omits) {
    return fault_of(call) == omits ? nullptr : call->stream;
}

unsigned blocks_for(int64_t count) {
    return static_cast<unsigned>((count + THREADS - 1) / THREADS);
}

template <class T> T *data_of(const DLTensor *tensor) {
    return static_cast<T *>(tensor->data);
}

void flip(const assay_call *call, void *stream, uint32_t bits) {
    const DLTensor *out = call->outputs[0];
    if (int64_t count = assay_element_count(out))
        launch(stream, flip_kernel, blocks_for(count), THREADS, elementwise_nest(out, call->inputs, 1), count,
               data_of<const uint32_t>(call->inputs[0]), data_of<uint32_t>(out), bits);
}

assay_status run_neg(const assay_call *call, assay_error *error) {
    flip(call, assay_is_contiguous(call->inputs[0]) ? call->stream : stream_unless(call, NEG_STRIDED_STREAM), 1U << 31);
    return launch_status(call, error);
}

assay_status run_scatter_add(const assay_call *call, assay_error *error) {
    const DLTensor *out = call->outputs[0], *index = call->inputs[1], *updates = call->inputs[2];
    flip(call, stream_unless(call, SCATTER_ADD_COPY_STREAM), 0);
    if (int64_t count = assay_element_count(updates))
        launch(call->stream, scatter_add_kernel, blocks_for(count), THREADS, fault_of(call),
               index_geometry_of(updates, out, index, assay_axis_of(call)), count, data_of<const void>(index),
               index->dtype.bits == 64, data_of<const unsigned>(updates), data_of<unsigned>(out));
    return launch_status(call, error);
}

row_geometry rows_of(const assay_call *call) {
    return row_geometry_of(call->outputs[0], call->inputs[0], assay_axes_of(call));
}

assay_status prepare_sum(const assay_call *call, assay_plan *plan, assay_error *) {
    row_geometry geometry = rows_of(call);
    if (nest_count(&geometry.terms) > SPLIT_LENGTH)
        plan->workspace_bytes = nest_count(&geometry.rows) * PARTS * sizeof(float);
    return ASSAY_OK;
}

assay_status run_sum(const assay_call *call, assay_error *error) {
    row_geometry geometry = rows_of(call);
    int64_t rows = nest_count(&geometry.rows), length = nest_count(&geometry.terms);
    if (rows == 0)
        return ASSAY_OK;
    float *partials = static_cast<float *>(call->workspace), *out = data_of<float>(call->outputs[0]);
    unsigned parts = length > SPLIT_LENGTH ? PARTS - 1 : 1, blocks = static_cast<unsigned>(rows);
    if (parts > 1)
        launch(call->stream, clear_kernel, blocks_for(rows * PARTS), THREADS, rows * PARTS, partials);
    launch(call->stream, sum_kernel, fault_of(call) == SUM_ROWS_ON_Y ? dim3(1, blocks, parts) : dim3(blocks, 1, parts),
           THREADS, fault_of(call), geometry, length, data_of<const float>(call->inputs[0]), out, partials);
    if (parts > 1)
        launch(stream_unless(call, SUM_MERGE_STREAM), merge_kernel, blocks_for(rows), THREADS, geometry.rows, rows,
               partials, out);
    return launch_status(call, error);
}

assay_status run_softmax(const assay_call *call, assay_error *error) {
    row_geometry geometry = rows_of(call);
    int64_t rows = nest_count(&geometry.rows), length = nest_count(&geometry.terms);
    unsigned threads = fault_of(call) == SOFTMAX_WIDE_BLOCK && length <= 2048 ? (length + 63) / 64 * 64 : THREADS;
    if (rows > 0 && length > 0)
        launch(call->stream, softmax_kernel, static_cast<unsigned>(rows), threads, fault_of(call), geometry, length,
               data_of<const float>(call->inputs[0]), data_of<float>(call->outputs[0]));
    return launch_status(call, error);
}

assay_status few_elements(const assay_call *call, assay_error *error) {
    for (int i = 0; i < call->input_count; i++)
        if (assay_element_count(call->inputs[i]) > MOST_ELEMENTS)
            return assay_fail(error, ASSAY_UNSUPPORTED, "a plain kernel would take too long over so many elements");
    return ASSAY_OK;
}

assay_status few_rows(const assay_call *call, assay_error *error) {
    row_geometry geometry = rows_of(call);
    if (nest_count(&geometry.rows) > MOST_ROWS)
        return assay_fail(error, ASSAY_UNSUPPORTED, "a block for each of so many rows would take too long");
    return few_elements(call, error);
}

} // namespace

const assay_plugin *assay_plugin_entry(void) {
    static const fault_record *const chosen = chosen_fault();
    static const fault planted[] = {NO_FAULT, chosen ? chosen->id : NO_FAULT};
    static assay_kernel kernels[2][4];
    static assay_backend backends[2];
    constexpr size_t size = sizeof(assay_kernel);
    constexpr unsigned f32 = ASSAY_ONLY(ASSAY_F32);
    for (int i = 0; i < 2; i++) {
        const assay_kernel all[] = {
            {size, "neg", f32, run_neg, &planted[i], few_elements},
            {size, "scatter_add", ASSAY_ONLY(ASSAY_I32), run_scatter_add, &planted[i], few_elements},
            {size, "sum", f32, run_sum, &planted[i], few_rows, prepare_sum},
            {size, "softmax", f32, run_softmax, &planted[i], few_rows},
        };
        backends[i] = {sizeof(assay_backend), i ? "faulty" : "sound", GPU_KIND, kernels[i]};
        for (const assay_kernel &kernel : all)
            if (!chosen || strcmp(kernel.op, chosen->op) == 0)
                kernels[i][backends[i].kernel_count++] = kernel;
    }
    static const assay_plugin plugin = {sizeof plugin, ASSAY_ABI_VERSION, backends, chosen ? 2 : 1};
    return &plugin;
}
