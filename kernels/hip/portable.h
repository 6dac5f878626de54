// What differs between HIP, CUDA and the emulator for a kernel. The sources use HIP's names and the helpers below.
#ifndef KERNELS_HIP_PORTABLE_H
#define KERNELS_HIP_PORTABLE_H

#include <assay/plugin.h>

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#include <utility>

#define GPU_KIND "hip"
#define GPU_VENDOR "AMD"
#define GPU_DLPACK_TYPE kDLROCM
#define GPU_DRIVER_FILE "/dev/kfd"
#define GPU_TARGET_VARIABLE "HIP_ARCH"
// The second argument of __launch_bounds__ does not count blocks here.
#define LAUNCH_BOUNDS(threads, resident_blocks) __launch_bounds__(threads)

#elif defined(__CUDACC__)
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#define GPU_KIND "cuda"
#define GPU_VENDOR "NVIDIA"
#define GPU_DLPACK_TYPE kDLCUDA
#define GPU_DRIVER_FILE "/dev/nvidiactl"
#define GPU_TARGET_VARIABLE "CUDA_ARCH"
#define GPU_MAPS_MEMORY
#if __CUDA_ARCH__ == 750 // Turing holds only 1,024 threads
#define LAUNCH_BOUNDS(threads, resident_blocks)                                                                        \
    __launch_bounds__(threads, (threads) * (resident_blocks) > 1024 ? 1024 / (threads) : (resident_blocks))
#else
#define LAUNCH_BOUNDS(threads, resident_blocks) __launch_bounds__(threads, resident_blocks)
#endif

#define hipDeviceAttributeMemoryBusWidth cudaDevAttrGlobalMemoryBusWidth
#define hipDeviceAttributeMemoryClockRate cudaDevAttrMemoryClockRate
#define hipDeviceCanAccessPeer cudaDeviceCanAccessPeer
#define hipDeviceEnablePeerAccess cudaDeviceEnablePeerAccess
#define hipDeviceGetAttribute cudaDeviceGetAttribute
#define hipDeviceGetP2PAttribute cudaDeviceGetP2PAttribute
#define hipDeviceGetPCIBusId cudaDeviceGetPCIBusId
#define hipDeviceProp_t cudaDeviceProp
#define hipDeviceSynchronize cudaDeviceSynchronize
#define hipDevP2PAttrNativeAtomicSupported cudaDevP2PAttrNativeAtomicSupported
#define hipDevP2PAttrPerformanceRank cudaDevP2PAttrPerformanceRank
#define hipDriverGetVersion cudaDriverGetVersion
#define hipError_t cudaError_t
#define hipErrorInsufficientDriver cudaErrorInsufficientDriver
#define hipErrorInvalidDeviceFunction cudaErrorInvalidDeviceFunction
#define hipErrorNoBinaryForGpu cudaErrorNoKernelImageForDevice
#define hipErrorNoDevice cudaErrorNoDevice
#define hipErrorOutOfMemory cudaErrorMemoryAllocation
#define hipEvent_t cudaEvent_t
#define hipEventCreate cudaEventCreate
#define hipEventDestroy cudaEventDestroy
#define hipEventElapsedTime cudaEventElapsedTime
#define hipEventRecord cudaEventRecord
#define hipFree cudaFree
#define hipGetDeviceCount cudaGetDeviceCount
#define hipGetDeviceProperties cudaGetDeviceProperties
#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipHostFree cudaFreeHost
#define hipHostGetDevicePointer cudaHostGetDevicePointer
#define hipHostMalloc cudaHostAlloc
#define hipHostMallocCoherent 0U
#define hipHostMallocMapped cudaHostAllocMapped
#define hipHostRegister cudaHostRegister
#define hipHostRegisterDefault cudaHostRegisterDefault
#define hipHostUnregister cudaHostUnregister
#define hipMalloc cudaMalloc
#define hipMemcpyAsync cudaMemcpyAsync
#define hipMemcpyDeviceToDevice cudaMemcpyDeviceToDevice
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define hipMemcpyHostToDevice cudaMemcpyHostToDevice
#define hipMemcpyKind cudaMemcpyKind
#define hipMemcpyPeerAsync cudaMemcpyPeerAsync
#define hipMemGetInfo cudaMemGetInfo
#define hipMemsetAsync cudaMemsetAsync
#define hipRuntimeGetVersion cudaRuntimeGetVersion
#define hipSetDevice cudaSetDevice
#define hipStream_t cudaStream_t
#define hipStreamCreateWithFlags cudaStreamCreateWithFlags
#define hipStreamDestroy cudaStreamDestroy
#define hipStreamNonBlocking cudaStreamNonBlocking
#define hipStreamSynchronize cudaStreamSynchronize
#define hipSuccess cudaSuccess

#else
#include "emu/runtime.h"
#endif

#if defined(__HIP__)
// Before ROCm 7, each call of the runtime overwrites the last error, even with success. So the first is kept here.
inline thread_local hipError_t first_launch_error = hipSuccess;

inline void keep_launch_error() {
    if (first_launch_error == hipSuccess)
        first_launch_error = hipPeekAtLastError();
}

// The error of the launches since it was last taken.
inline hipError_t take_launch_error() {
    keep_launch_error();
    (void)hipGetLastError();
    return std::exchange(first_launch_error, hipSuccess);
}

#elif defined(__CUDACC__)
inline void keep_launch_error() {}

inline hipError_t take_launch_error() {
    return hipGetLastError();
}
#endif

#ifndef GPU_EMULATED
// Turns the runtime's answer to `what` into a status. The runtime then forgets it, unless it has ruined the context.
inline assay_status gpu_status(hipError_t result, const char *what, assay_error *error) {
    if (result == hipSuccess)
        return ASSAY_OK;
    (void)take_launch_error();
    if (result == hipErrorNoBinaryForGpu || result == hipErrorInvalidDeviceFunction)
        return assay_fail(error, ASSAY_DEVICE_FAULT, "%s: %s; rebuild with " GPU_TARGET_VARIABLE "= set for this card",
                          what, hipGetErrorString(result));
    return assay_fail(error, result == hipErrorOutOfMemory ? ASSAY_OUT_OF_MEMORY : ASSAY_DEVICE_FAULT, "%s: %s", what,
                      hipGetErrorString(result));
}

template <class... Parameters, class... Arguments>
void launch(void *stream, void (*kernel)(Parameters...), dim3 grid, dim3 block, const Arguments &...arguments) {
    kernel<<<grid, block, 0, static_cast<hipStream_t>(stream)>>>(arguments...);
    keep_launch_error();
}

// Whether the launches since the last such question were accepted.
inline assay_status launch_status(const assay_call *call, assay_error *error) {
    return gpu_status(take_launch_error(), call->op ? call->op : "launch", error);
}

// The block's one shared object of this type. It stands for __shared__, which the emulator could not poison.
template <class T> __device__ __forceinline__ T &block_shared() {
    __shared__ T object;
    return object;
}

// Views memory as a wider type, whose alignment it must have.
template <class Wide> __device__ __forceinline__ Wide *aligned_as(const void *address) {
    return static_cast<Wide *>(const_cast<void *>(address));
}

template <class Real> __device__ __forceinline__ Real multiply_add(Real a, Real b, Real c) {
    return fma(a, b, c);
}
#endif

#if defined(__HIP__)
// Not a constant expression from ROCm 7 on.
__device__ __forceinline__ int wave_size() {
    return warpSize;
}

// Every lane of the wave must take part.
template <class T> __device__ __forceinline__ T shuffle_xor(T value, int lanes) {
    return __shfl_xor(value, lanes, warpSize);
}

__device__ __forceinline__ float half_to_float(uint16_t bits) {
    return __builtin_bit_cast(_Float16, bits);
}

__device__ __forceinline__ uint16_t float_to_half(float value) {
    return __builtin_bit_cast(uint16_t, static_cast<_Float16>(value));
}

// clock_hertz() of device/facts.h gives its rate.
__device__ __forceinline__ int64_t clock_ticks() {
#ifdef __HIP_DEVICE_COMPILE__
    return wall_clock64();
#else
    return 0; // the host's pass parses device code, but is not shown the counter
#endif
}

#elif defined(__CUDACC__)
__device__ __forceinline__ int wave_size() {
    return 32;
}

// Every lane of the wave must take part.
template <class T> __device__ __forceinline__ T shuffle_xor(T value, int lanes) {
    return __shfl_xor_sync(0xffffffffU, value, lanes);
}

__device__ __forceinline__ float half_to_float(uint16_t bits) {
    return __half2float(__ushort_as_half(bits));
}

__device__ __forceinline__ uint16_t float_to_half(float value) {
    return __half_as_ushort(__float2half_rn(value));
}

__device__ __forceinline__ int64_t clock_ticks() {
    int64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}
#endif

#endif
