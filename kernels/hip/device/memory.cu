// Blocks of GPU memory. A fenced block is mapped in the middle of a reserved range that is a granule wider on each
// side.
#include "hip/device/memory.h"
#include "hip/portable.h"

#include <algorithm>
#include <stdlib.h>

static assay_status allocate_plain(size_t bytes, assay_block *block, assay_error *error) {
    block->bytes = std::max<size_t>(bytes, 1);
    block->fenced = false;
    return gpu_status(hipMalloc(&block->memory, block->bytes), "allocating device memory", error);
}

#ifdef GPU_MAPS_MEMORY
#include <cuda.h>
#include <dlfcn.h>

// The runtime has loaded the driver by now. Linking to it would keep the plugin from loading where there is none.
struct memory_mapper {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    bool complete = driver != nullptr;

    template <class Function> Function find(const char *name) {
        void *symbol = driver ? dlsym(driver, name) : nullptr;
        complete = complete && symbol;
        return reinterpret_cast<Function>(symbol);
    }

#define DRIVER_FUNCTION(name) decltype(&::name) name = find<decltype(&::name)>(#name)
    DRIVER_FUNCTION(cuDeviceGetAttribute);
    DRIVER_FUNCTION(cuMemGetAllocationGranularity);
    DRIVER_FUNCTION(cuMemAddressReserve);
    DRIVER_FUNCTION(cuMemAddressFree);
    DRIVER_FUNCTION(cuMemCreate);
    DRIVER_FUNCTION(cuMemRelease);
    DRIVER_FUNCTION(cuMemMap);
    DRIVER_FUNCTION(cuMemUnmap);
    DRIVER_FUNCTION(cuMemSetAccess);
#undef DRIVER_FUNCTION

    CUmemAllocationProp properties = {};
    size_t granule = 0;
};

memory_mapper *open_mapper(int index) {
    if (getenv("ASSAY_PLAIN_MEMORY"))
        return nullptr;
    auto *mapper = new memory_mapper;
    mapper->properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    mapper->properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    mapper->properties.location.id = index;
    int supported = 0;
    if (mapper->complete)
        mapper->cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, index);
    if (supported && mapper->cuMemGetAllocationGranularity(&mapper->granule, &mapper->properties,
                                                           CU_MEM_ALLOC_GRANULARITY_MINIMUM) == CUDA_SUCCESS)
        return mapper;
    close_mapper(mapper);
    return nullptr;
}

void close_mapper(memory_mapper *mapper) {
    if (mapper && mapper->driver)
        dlclose(mapper->driver);
    delete mapper;
}

static CUresult map_memory(const memory_mapper *mapper, CUdeviceptr address, size_t bytes) {
    CUmemGenericAllocationHandle memory;
    CUresult result = mapper->cuMemCreate(&memory, bytes, &mapper->properties, 0);
    if (result != CUDA_SUCCESS)
        return result;
    result = mapper->cuMemMap(address, bytes, 0, memory, 0);
    // From here on the mapping keeps the memory alive.
    mapper->cuMemRelease(memory);
    if (result != CUDA_SUCCESS)
        return result;
    CUmemAccessDesc access = {mapper->properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    result = mapper->cuMemSetAccess(address, bytes, &access, 1);
    if (result != CUDA_SUCCESS)
        mapper->cuMemUnmap(address, bytes);
    return result;
}

assay_status allocate_block(const memory_mapper *mapper, size_t bytes, assay_block *block, assay_error *error) {
    if (!mapper)
        return allocate_plain(bytes, block, error);
    size_t granule = mapper->granule, mapped = (std::max<size_t>(bytes, 1) + granule - 1) / granule * granule;
    CUdeviceptr range;
    if (mapper->cuMemAddressReserve(&range, mapped + 2 * granule, 0, 0, 0) != CUDA_SUCCESS)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "no room for %zu bytes in the device's address space", mapped);
    CUresult result = map_memory(mapper, range + granule, mapped);
    if (result != CUDA_SUCCESS) {
        mapper->cuMemAddressFree(range, mapped + 2 * granule);
        if (result == CUDA_ERROR_OUT_OF_MEMORY)
            return assay_fail(error, ASSAY_OUT_OF_MEMORY, "the device has no %zu bytes free", mapped);
        return assay_fail(error, ASSAY_DEVICE_FAULT, "mapping %zu bytes of device memory: driver error %d", mapped,
                          static_cast<int>(result));
    }
    block->memory = reinterpret_cast<void *>(range + granule);
    block->bytes = mapped;
    block->fenced = true;
    return ASSAY_OK;
}

void release_block(const memory_mapper *mapper, const assay_block *block) {
    if (!mapper)
        return (void)hipFree(block->memory);
    // Unlike hipFree, unmapping need not wait for the work that still uses the block.
    (void)hipDeviceSynchronize();
    auto address = reinterpret_cast<CUdeviceptr>(block->memory);
    mapper->cuMemUnmap(address, block->bytes);
    mapper->cuMemAddressFree(address - mapper->granule, block->bytes + 2 * mapper->granule);
}

#else
memory_mapper *open_mapper(int) {
    return nullptr;
}

void close_mapper(memory_mapper *) {}

assay_status allocate_block(const memory_mapper *, size_t bytes, assay_block *block, assay_error *error) {
    return allocate_plain(bytes, block, error);
}

void release_block(const memory_mapper *, const assay_block *block) {
    (void)hipFree(block->memory);
}
#endif
