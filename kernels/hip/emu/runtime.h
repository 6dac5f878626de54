// As much of the GPU language as the portable kernels use, for a host compiler. portable.h includes it.
#ifndef KERNELS_HIP_EMU_RUNTIME_H
#define KERNELS_HIP_EMU_RUNTIME_H

#include "queue.h"

#include <algorithm>
#include <math.h>

#define GPU_EMULATED
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define LAUNCH_BOUNDS(threads, resident_blocks)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned across = 1, unsigned down = 1, unsigned deep = 1) : x(across), y(down), z(deep) {}
};

// The scheduler sets these whenever it switches to another GPU thread. Reading them must not cost a call.
[[gnu::tls_model("initial-exec")]] inline thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;
[[gnu::tls_model("initial-exec")]] inline thread_local int emu_wave_size;

void emu_launch(emu_queue *queue, dim3 grid, dim3 block, void (*body)(const void *), const void *closure);
void emu_barrier(int line);
uint64_t emu_shuffle(uint64_t offered, int lanes);
void *emu_shared(const void *key, size_t bytes);
// Records the fault, and gives the access somewhere harmless to go.
void *emu_misaligned(const void *address, size_t alignment, size_t bytes);

template <class... Parameters, class... Arguments>
void launch(void *stream, void (*kernel)(Parameters...), dim3 grid, dim3 block, const Arguments &...arguments) {
    auto body = [&] { kernel(arguments...); };
    emu_launch(
        static_cast<emu_queue *>(stream), grid, block,
        [](const void *closure) { (*static_cast<const decltype(body) *>(closure))(); }, &body);
}

inline assay_status launch_status(const assay_call *call, assay_error *error) {
    return emu_report_fault(static_cast<emu_queue *>(call->stream), error);
}

inline void __syncthreads(int line = __builtin_LINE()) {
    emu_barrier(line);
}

inline int wave_size() {
    return emu_wave_size;
}

template <class T> T shuffle_xor(T value, int lanes) {
    static_assert(sizeof value <= sizeof(uint64_t));
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = emu_shuffle(bits, lanes);
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <class T> T &block_shared() {
    static_assert(alignof(T) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);
    static const char key = 0;
    return *static_cast<T *>(emu_shared(&key, sizeof(T)));
}

template <class Wide> Wide *aligned_as(const void *address) {
    bool aligned = reinterpret_cast<uintptr_t>(address) % alignof(Wide) == 0;
    return static_cast<Wide *>(aligned ? const_cast<void *>(address)
                                       : emu_misaligned(address, alignof(Wide), sizeof(Wide)));
}

// Rounds twice, which a kernel may not mind: the host need not have a fused instruction.
template <class Real> Real multiply_add(Real a, Real b, Real c) {
    return a * b + c;
}

inline uint64_t __umul64hi(uint64_t a, uint64_t b) {
    return static_cast<__uint128_t>(a) * b >> 64;
}

// Threads only change at barriers and shuffles, so these are atomic as they stand.
template <class T> T atomicAdd(T *address, T term) {
    T old = *address;
    *address = old + term;
    return old;
}

// NVIDIA's flushes subnormals.
inline float atomicAdd(float *address, float term) {
    auto flushed = [](float value) { return fabsf(value) < 0x1p-126F ? copysignf(0, value) : value; };
    float old = *address;
    *address = flushed(flushed(old) + flushed(term));
    return old;
}

template <class T> T atomicMax(T *address, T value) {
    T old = *address;
    *address = std::max(old, value);
    return old;
}

template <class T> T atomicExch(T *address, T value) {
    T old = *address;
    *address = value;
    return old;
}

template <class T> T atomicCAS(T *address, T expected, T value) {
    T old = *address;
    *address = old == expected ? value : old;
    return old;
}

// Scaling by 2^112 moves between the exponent ranges of the two formats, subnormals included.
inline float half_to_float(uint16_t half) {
    uint32_t bits = (half & 0x7fffU) << 13 | (half & 0x8000U) << 16 | ((half & 0x7c00) == 0x7c00 ? 0x7f800000 : 0);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value * 0x1p112F;
}

inline uint16_t float_to_half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t magnitude = bits & 0x7fffffff, half = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    if (fabsf(value) < 0x1p-14F)
        half = static_cast<uint32_t>(rintf(fabsf(value) * 0x1p24F));
    return (value != value ? 0x7fff : std::min(half, 0x7c00U)) | (bits >> 16 & 0x8000);
}

#endif
