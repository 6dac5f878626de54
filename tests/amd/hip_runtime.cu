// A double of the HIP runtime, for LD_PRELOAD. It reports what AMD's cards do, keeps their memory on the host, and runs
// no kernel. Each launch adds the kernel's name to the file $LAUNCHES, and for the device's own two its last argument.
// Its faults:
//   old-runtime     it lacks the wall clock's rate, and prints the PCI function 0 for every partition
//   nameless        a card has no UUID
//   refuses-first   the first launch of a kernel that is not the device's own fails
//   cut-down        a card has 80 compute units
#include "node.h"

#include <hip/hip_runtime_api.h>
#include <stdint.h>

namespace {

struct model {
    const char *architecture, *name;
    int processors, memory_kilohertz, bus_bits, l2_mib, wall_kilohertz;
};

const model &this_model() {
    static const model models[] = {{"gfx942", "AMD Instinct MI300X", 304, 1300000, 8192, 4, 100000},
                                   {"gfx950", "AMD Instinct MI355X", 256, 2000000, 8192, 4, 100000},
                                   {"gfx90a", "AMD Instinct MI250X", 110, 1600000, 4096, 8, 25000},
                                   {"gfx1201", "AMD Radeon AI PRO R9700", 32, 1258000, 256, 8, 100000}};
    for (const model &found : models)
        if (strcmp(found.architecture, architecture()) == 0)
            return found;
    abort();
}

// Longer copies are only those of the ballast, which is never read.
constexpr size_t FREE_BYTES = 64 << 20, LONGEST_COPY = 32 << 20;
constexpr int WALL_CLOCK_RATE = 10017;

struct {
    const void *address;
    const char *name;
} kernels[16384];
int kernel_count, refusals;
hipError_t last_error;

// As before ROCm 7, every call overwrites the last error.
hipError_t answer(hipError_t result = hipSuccess) {
    return last_error = result;
}

template <class T, class Value> hipError_t give(T *place, Value value) {
    *place = value;
    return answer();
}

} // namespace

extern "C" {

void **__hipRegisterFatBinary(const void *) {
    static void *handle;
    return &handle;
}

void __hipUnregisterFatBinary(void **) {}

void __hipRegisterFunction(void **, const void *address, char *, const char *name) {
    kernels[kernel_count++] = {address, name};
}

hipError_t __hipPushCallConfiguration(dim3, dim3, size_t, hipStream_t) {
    return answer();
}

hipError_t __hipPopCallConfiguration(dim3 *, dim3 *, size_t *, hipStream_t *) {
    return answer();
}

hipError_t hipLaunchKernel(const void *address, dim3, dim3, void **arguments, size_t, hipStream_t) {
    const char *name = "";
    for (int i = 0; i < kernel_count; i++)
        name = kernels[i].address == address ? kernels[i].name : name;
    int last = strstr(name, "evict_kernel") ? 1 : strstr(name, "gate_kernel") ? 2 : 0;
    if (FILE *log = getenv("LAUNCHES") ? fopen(getenv("LAUNCHES"), "a") : nullptr) {
        fprintf(log, "%s %ld\n", name, last ? *static_cast<long *>(arguments[last]) : 0);
        fclose(log);
    }
    return answer(!last && fault("refuses-first", 0) && !refusals++ ? hipErrorLaunchOutOfResources : hipSuccess);
}

hipError_t hipPeekAtLastError() {
    return last_error;
}

hipError_t hipGetLastError() {
    hipError_t taken = last_error;
    last_error = hipSuccess;
    return taken;
}

const char *hipGetErrorString(hipError_t error) {
    return error == hipErrorLaunchOutOfResources ? "too many resources requested for launch" : "another error";
}

hipError_t hipGetDeviceCount(int *count) {
    return give(count, card_count());
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *card, int index) {
    *card = {};
    snprintf(card->name, sizeof card->name, "%s", this_model().name);
    snprintf(card->gcnArchName, sizeof card->gcnArchName, "%s:sramecc+:xnack-", architecture());
    card->multiProcessorCount = fault("cut-down", index) ? 80 : this_model().processors / partition_count();
    card->warpSize = 64;
    card->totalGlobalMem = FREE_BYTES;
    card->l2CacheSize = this_model().l2_mib << 20;
    return answer();
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int) {
    if (attribute == hipDeviceAttributeMemoryClockRate)
        return give(value, this_model().memory_kilohertz);
    if (attribute == hipDeviceAttributeMemoryBusWidth)
        return give(value, this_model().bus_bits);
    if (attribute == WALL_CLOCK_RATE && !fault("old-runtime", 0))
        return give(value, this_model().wall_kilohertz);
    return answer(hipErrorInvalidValue);
}

hipError_t hipDeviceGetPCIBusId(char *text, int capacity, int index) {
    snprintf(text, capacity, "0000:%02x:00.%d", FIRST_BUS + index / partition_count(),
             fault("old-runtime", 0) ? 0 : index % partition_count());
    return answer();
}

// Its 16 characters have no terminator.
hipError_t hipDeviceGetUuid(hipUUID *uuid, hipDevice_t index) {
    char text[32] = "XX";
    if (!fault("nameless", index))
        snprintf(text, sizeof text, "%08x%08x", setting("CARD_NODE", 0), index / partition_count());
    memcpy(uuid->bytes, text, sizeof uuid->bytes);
    return answer();
}

hipError_t hipDriverGetVersion(int *version) {
    return give(version, 60241134);
}

hipError_t hipRuntimeGetVersion(int *version) {
    return hipDriverGetVersion(version);
}

hipError_t hipMemGetInfo(size_t *available, size_t *total) {
    *available = *total = FREE_BYTES;
    return answer();
}

hipError_t hipMalloc(void **memory, size_t bytes) {
    return give(memory, aligned_alloc(256, (bytes + 255) / 256 * 256));
}

hipError_t hipFree(void *memory) {
    free(memory);
    return answer();
}

hipError_t hipHostMalloc(void **memory, size_t bytes, unsigned) {
    return hipMalloc(memory, bytes);
}

hipError_t hipHostFree(void *memory) {
    return hipFree(memory);
}

hipError_t hipHostGetDevicePointer(void **on_device, void *on_host, unsigned) {
    return give(on_device, on_host);
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, hipMemcpyKind, hipStream_t) {
    memcpy(to, from, bytes > LONGEST_COPY ? 0 : bytes);
    return answer();
}

hipError_t hipMemsetAsync(void *to, int byte, size_t bytes, hipStream_t) {
    memset(to, byte, bytes > LONGEST_COPY ? 0 : bytes);
    return answer();
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned) {
    return give(stream, reinterpret_cast<hipStream_t>(kernels));
}

hipError_t hipEventCreate(hipEvent_t *event) {
    return give(event, nullptr);
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t, hipEvent_t) {
    return give(milliseconds, 1.0F);
}

#define SUCCEEDS(name, ...)                                                                                            \
    hipError_t name(__VA_ARGS__) {                                                                                     \
        return answer();                                                                                               \
    }
SUCCEEDS(hipSetDevice, int)
SUCCEEDS(hipDeviceSynchronize)
SUCCEEDS(hipStreamSynchronize, hipStream_t)
SUCCEEDS(hipStreamDestroy, hipStream_t)
SUCCEEDS(hipEventRecord, hipEvent_t, hipStream_t)
SUCCEEDS(hipHostRegister, void *, size_t, unsigned)
SUCCEEDS(hipHostUnregister, void *)
}
