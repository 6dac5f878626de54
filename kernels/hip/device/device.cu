// The devices "cuda" and "hip": one card with one non-blocking stream.
#include "hip/device/facts.h"
#include "hip/device/memory.h"

#include <algorithm>
#include <unistd.h>

namespace {

struct gpu {
    int index;
    double clock_hertz;
    hipStream_t stream;
    hipEvent_t marks[2];
    memory_mapper *mapper;
    // Holds are numbered, and the host publishes the last one that it has released. A flag could be set again by the
    // next hold before the device had seen it cleared.
    uint64_t holds;
    uint64_t *released, *released_on_device;
    uint4 *ballast; // twice the size of the cache, all zero
    int64_t ballast_vectors;
};

gpu &gpu_of(void *context) {
    return *static_cast<gpu *>(context);
}

__global__ void gate_kernel(const volatile uint64_t *released, uint64_t hold, int64_t ticks) {
    int64_t deadline = clock_ticks() + ticks;
    while (*released < hold && clock_ticks() < deadline) {
    }
}

// Reading leaves no dirty lines, whose write-back the next kernel would pay for. The store never happens.
__global__ void evict_kernel(uint4 *ballast, int64_t vectors) {
    int64_t own = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (own >= vectors)
        return;
    uint4 loaded = ballast[own];
    if (loaded.x | loaded.y | loaded.z | loaded.w)
        ballast[0] = loaded;
}

assay_status evict(void *context, assay_error *error) {
    gpu &card = gpu_of(context);
    launch(card.stream, evict_kernel, static_cast<unsigned>(card.ballast_vectors / 256 + 1), 256, card.ballast,
           card.ballast_vectors);
    return gpu_status(take_launch_error(), "evicting the cache", error);
}

assay_status hold(void *context, double seconds, assay_error *error) {
    gpu &card = gpu_of(context);
    auto ticks = static_cast<int64_t>(seconds * card.clock_hertz);
    launch(card.stream, gate_kernel, 1, 1, card.released_on_device, ++card.holds, ticks);
    return gpu_status(take_launch_error(), "holding the stream", error);
}

// A fault of the default stream's work is left for `synchronize` to report.
void resume(void *context) {
    gpu &card = gpu_of(context);
    (void)hipStreamSynchronize(nullptr);
    __atomic_store_n(card.released, card.holds, __ATOMIC_SEQ_CST);
}

assay_status copy(void *context, void *to, const void *from, size_t bytes, assay_direction direction,
                  assay_error *error) {
    hipMemcpyKind kind = direction == ASSAY_TO_DEVICE ? hipMemcpyHostToDevice
                         : direction == ASSAY_TO_HOST ? hipMemcpyDeviceToHost
                                                      : hipMemcpyDeviceToDevice;
    return gpu_status(hipMemcpyAsync(to, from, bytes, kind, gpu_of(context).stream), "copying memory", error);
}

assay_status set(void *context, void *to, int byte, size_t bytes, assay_error *error) {
    return gpu_status(hipMemsetAsync(to, byte, bytes, gpu_of(context).stream), "setting memory", error);
}

assay_status synchronize(void *context, bool every_stream, assay_error *error) {
    return gpu_status(every_stream ? hipDeviceSynchronize() : hipStreamSynchronize(gpu_of(context).stream),
                      "waiting for the device", error);
}

assay_status mark(void *context, int which, assay_error *error) {
    gpu &card = gpu_of(context);
    return gpu_status(hipEventRecord(card.marks[which], card.stream), "recording an event", error);
}

assay_status elapsed(void *context, double *seconds, assay_error *error) {
    float milliseconds = 0;
    hipError_t result = hipEventElapsedTime(&milliseconds, gpu_of(context).marks[0], gpu_of(context).marks[1]);
    *seconds = milliseconds * 1e-3;
    return gpu_status(result, "reading the events", error);
}

// A failure shows again in the work that follows.
void attach(void *context) {
    (void)hipSetDevice(gpu_of(context).index);
}

void *stream(void *context) {
    return gpu_of(context).stream;
}

int64_t available_bytes(void *) {
    size_t available = 0, total = 0;
    return hipMemGetInfo(&available, &total) == hipSuccess ? static_cast<int64_t>(available) : 0;
}

assay_status allocate(void *context, size_t bytes, assay_block *block, assay_error *error) {
    return allocate_block(gpu_of(context).mapper, bytes, block, error);
}

void release(void *context, const assay_block *block) {
    release_block(gpu_of(context).mapper, block);
}

bool pin(void *, void *memory, size_t bytes) {
    assay_error ignored;
    return gpu_status(hipHostRegister(memory, bytes, hipHostRegisterDefault), "pinning memory", &ignored) == ASSAY_OK;
}

void unpin(void *, void *memory) {
    assay_error ignored;
    gpu_status(hipHostUnregister(memory), "unpinning memory", &ignored);
}

// A card that this process could use has the driver's device file, also inside a container.
assay_status find_card(int index, assay_error *error) {
    int count = 0;
    hipError_t result = hipGetDeviceCount(&count);
    if (result == hipSuccess && index >= 0 && index < count)
        return ASSAY_OK;
    if (result == hipSuccess && count > 0)
        return assay_fail(error, ASSAY_DEVICE_ABSENT, "no " GPU_VENDOR " device with index %d: the driver sees %d",
                          index, count);
    if (access(GPU_DRIVER_FILE, F_OK) != 0)
        return assay_fail(error, ASSAY_DEVICE_ABSENT,
                          "no " GPU_VENDOR " device: there is no " GPU_DRIVER_FILE ", so no card with a loaded driver");
    if (access(GPU_DRIVER_FILE, R_OK | W_OK) != 0)
        return assay_fail(error, ASSAY_DEVICE_FAULT,
                          "the " GPU_VENDOR " device is unusable: this user may not open " GPU_DRIVER_FILE);
    if (result == hipSuccess || result == hipErrorNoDevice)
        return assay_fail(error, ASSAY_DEVICE_ABSENT,
                          "no " GPU_VENDOR " device: the driver shows none to this process");
    if (result == hipErrorInsufficientDriver)
        return assay_fail(error, ASSAY_DEVICE_FAULT,
                          "the " GPU_VENDOR " device is unusable: the driver's library is missing, or older than the "
                          "toolkit that built assay; update the driver, or rebuild with an older toolkit");
    return gpu_status(result, "the " GPU_VENDOR " device is unusable", error);
}

hipError_t describe(int index, assay_device_facts *facts) {
    hipDeviceProp_t card;
    hipError_t result = hipGetDeviceProperties(&card, index);
    if (result != hipSuccess)
        return result;
    snprintf(facts->name, sizeof facts->name, "%s", card.name);
    facts->index = index;
    facts->processors = card.multiProcessorCount;
    facts->wave_size = card.warpSize;
    facts->memory_bytes = static_cast<int64_t>(card.totalGlobalMem);
    int version = 0;
    if (hipDriverGetVersion(&version) == hipSuccess)
        describe_version(version, facts->driver);
    if (hipRuntimeGetVersion(&version) == hipSuccess)
        describe_version(version, facts->runtime);
    if (hipDeviceGetPCIBusId(facts->pci_address, sizeof facts->pci_address, index) != hipSuccess)
        facts->pci_address[0] = '\0';
    describe_card(index, card, facts);
    (void)hipGetLastError();
    return hipSuccess;
}

hipError_t acquire(gpu &card, int index, const assay_device_facts *facts) {
    // A card that does not tell the size of its cache gets ballast for a large one.
    int64_t cache_bytes = facts->cache_bytes > 0 ? facts->cache_bytes : int64_t{128} << 20;
    card.ballast_vectors = 2 * cache_bytes / static_cast<int64_t>(sizeof(uint4));
    hipError_t result = hipSetDevice(index);
    if (result == hipSuccess)
        result = hipStreamCreateWithFlags(&card.stream, hipStreamNonBlocking);
    for (hipEvent_t &event : card.marks)
        if (result == hipSuccess)
            result = hipEventCreate(&event);
    if (result == hipSuccess)
        result = hipMalloc(&card.ballast, 2 * cache_bytes);
    if (result == hipSuccess)
        result = hipHostMalloc(&card.released, sizeof *card.released, hipHostMallocMapped | hipHostMallocCoherent);
    if (result == hipSuccess)
        result = hipHostGetDevicePointer(reinterpret_cast<void **>(&card.released_on_device), card.released, 0);
    return result;
}

// Code is loaded at its first use, and loading may wait for a held stream. So everything is used once here, which also
// shows whether the build has code for this card.
assay_status warm_up(gpu &card, assay_error *error) {
    *card.released = 0;
    size_t bytes = card.ballast_vectors * sizeof(uint4);
    assay_status status = set(&card, card.ballast, 0, bytes, error);
    if (status == ASSAY_OK)
        status =
            copy(&card, card.ballast, card.ballast + card.ballast_vectors / 2, bytes / 4, ASSAY_WITHIN_DEVICE, error);
    if (status == ASSAY_OK)
        status = evict(&card, error);
    if (status == ASSAY_OK)
        status = hold(&card, 0, error);
    resume(&card);
    return status == ASSAY_OK ? synchronize(&card, true, error) : status;
}

void close_card(void *context) {
    gpu &card = gpu_of(context);
    if (card.released) {
        resume(context);
        (void)hipStreamSynchronize(card.stream);
        (void)hipHostFree(card.released);
    }
    (void)hipFree(card.ballast);
    for (hipEvent_t event : card.marks)
        if (event)
            (void)hipEventDestroy(event);
    if (card.stream)
        (void)hipStreamDestroy(card.stream);
    close_mapper(card.mapper);
    delete &card;
}

assay_status open_card(int index, void **context, assay_device_facts *facts, assay_error *error) {
    assay_status status = find_card(index, error);
    if (status != ASSAY_OK)
        return status;
    auto *card = new gpu{index, clock_hertz(index)};
    status = gpu_status(describe(index, facts), "reading its properties", error);
    if (status == ASSAY_OK)
        status = gpu_status(acquire(*card, index, facts), "setting it up", error);
    if (status == ASSAY_OK)
        status = warm_up(*card, error);
    if (status != ASSAY_OK) {
        close_card(card);
        assay_error cause = *error;
        return assay_fail(error, ASSAY_DEVICE_FAULT, GPU_VENDOR " device %d (%s, %s) is unusable: %s", index,
                          facts->name, facts->architecture, cause.detail);
    }
    card->mapper = open_mapper(index);
    *context = card;
    return ASSAY_OK;
}

} // namespace

const assay_plugin *assay_plugin_entry(void) {
    static const assay_device device = {sizeof device, GPU_KIND, GPU_DLPACK_TYPE, false,    open_card,
                                        close_card,    stream,   available_bytes, allocate, release,
                                        copy,          set,      synchronize,     mark,     elapsed,
                                        evict,         hold,     resume,          pin,      unpin,
                                        nullptr,       attach};
    static const assay_plugin plugin = {sizeof plugin, ASSAY_ABI_VERSION, nullptr, 0, &device, 1};
    return &plugin;
}
