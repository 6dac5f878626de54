// Describes a tensor to Hopper's copy engine.
#ifndef KERNELS_CUDA_TENSOR_MAP_H
#define KERNELS_CUDA_TENSOR_MAP_H

#include <cstdint>
#include <cuda.h>
#include <cuda_runtime.h>
#include <initializer_list>

// A function of the driver, which is not linked. NULL where the driver lacks it.
template <class Function> Function *driver_function(const char *name) {
    void *function = nullptr;
    // The call that takes a version came with CUDA 12.5, and the other is deprecated from CUDA 13 on.
#if CUDART_VERSION >= 13000
    cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
    cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
    return reinterpret_cast<Function *>(function);
}

// All in elements. The stride of an axis of one element is not used.
struct mapped_axis {
    int64_t extent, stride;
    int box;
};

// Up to five axes, the innermost first, of elements of 1, 2 or 4 bytes. It is false where the engine cannot address the
// tensor: lines must be contiguous and start on 16 bytes, and no stride may be negative, 0 or vast.
inline bool map_tensor(CUtensorMap *map, const void *data, int element_bytes, std::initializer_list<mapped_axis> axes,
                       CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_128B) {
    static const auto encode = driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
    cuuint64_t extents[5], strides[5];
    cuuint32_t box[5], steps[5], rank = 0;
    for (mapped_axis axis : axes) {
        bool has_stride = rank == 0 ? axis.stride == 1 : axis.stride > 0 && axis.stride < int64_t{1} << 38;
        if (axis.extent < 1 || axis.extent > 1 << 30 || (axis.extent > 1 && !has_stride))
            return false;
        extents[rank] = axis.extent;
        strides[rank] = axis.extent > 1 ? axis.stride * element_bytes : 16;
        box[rank] = axis.box;
        steps[rank++] = 1;
    }
    auto type = element_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                : element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                     : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    return encode && encode(map, type, rank, const_cast<void *>(data), extents, strides + 1, box, steps,
                            CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

#endif
