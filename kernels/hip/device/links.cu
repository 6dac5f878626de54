// The probes of a real card's links: to its memory, and to the other cards.
#include "hip/device/facts.h"
#include "hip/device/links.h"

#include <algorithm>
#include <math.h>

// The runtime gives the clock in kHz. Memory that is shared with the host has no such peak.
double peak_bytes_per_second(const assay_call *call) {
    int clock = 0, bits = 0, card = call->device->index;
    hipDeviceProp_t properties;
    bool known = hipGetDeviceProperties(&properties, card) == hipSuccess && !properties.integrated &&
                 hipDeviceGetAttribute(&clock, hipDeviceAttributeMemoryClockRate, card) == hipSuccess &&
                 hipDeviceGetAttribute(&bits, hipDeviceAttributeMemoryBusWidth, card) == hipSuccess;
    (void)hipGetLastError();
    return known ? 1e3 * clock * transfers_per_clock(properties) * bits / 8 * share_of_card(properties) : 0;
}

namespace {

// Both buffers are plain allocations, since a fenced block is mapped for its own card alone.
struct journey {
    int cards[2];
    void *buffers[2] = {};
    hipEvent_t marks[2] = {};

    ~journey() {
        for (void *buffer : buffers)
            (void)hipFree(buffer);
        for (hipEvent_t mark : marks)
            if (mark)
                (void)hipEventDestroy(mark);
        (void)hipGetLastError();
    }

    // It ends on our own card, also after a failure.
    hipError_t prepare(assay_round_trip *trip) {
        hipError_t result = hipSuccess;
        trip->direct = true;
        for (int side : {1, 0}) {
            int reaches = 0;
            hipError_t chosen = hipSetDevice(cards[side]);
            result = result == hipSuccess ? chosen : result;
            if (result == hipSuccess)
                result = hipMalloc(&buffers[side], trip->bytes);
            if (result == hipSuccess)
                result = hipDeviceCanAccessPeer(&reaches, cards[side], cards[1 - side]);
            trip->direct = trip->direct && reaches && hipDeviceEnablePeerAccess(cards[1 - side], 0) == hipSuccess;
        }
        for (hipEvent_t &mark : marks)
            if (result == hipSuccess)
                result = hipEventCreate(&mark);
        return result;
    }

    // Copies from one side to the other a few times.
    hipError_t cross(int from, size_t bytes, hipStream_t stream, double *seconds) {
        hipError_t result = hipSuccess;
        *seconds = INFINITY;
        for (int sample = 0; sample < 8 && result == hipSuccess; sample++) {
            float milliseconds = 0;
            result = hipEventRecord(marks[0], stream);
            if (result == hipSuccess)
                result =
                    hipMemcpyPeerAsync(buffers[1 - from], cards[1 - from], buffers[from], cards[from], bytes, stream);
            if (result == hipSuccess)
                result = hipEventRecord(marks[1], stream);
            if (result == hipSuccess)
                result = hipStreamSynchronize(stream);
            if (result == hipSuccess)
                result = hipEventElapsedTime(&milliseconds, marks[0], marks[1]);
            *seconds = std::min(*seconds, 1e-3 * milliseconds);
        }
        return result;
    }

    hipError_t travel(assay_round_trip *trip, hipStream_t stream) {
        hipError_t result = hipMemcpyAsync(buffers[0], trip->from, trip->bytes, hipMemcpyDeviceToDevice, stream);
        if (result == hipSuccess)
            result = cross(0, trip->bytes, stream, &trip->seconds[0]);
        if (result == hipSuccess)
            result = hipMemsetAsync(buffers[0], 0, trip->bytes, stream);
        if (result == hipSuccess)
            result = cross(1, trip->bytes, stream, &trip->seconds[1]);
        if (result == hipSuccess)
            result = hipMemcpyAsync(trip->to, buffers[0], trip->bytes, hipMemcpyDeviceToDevice, stream);
        return result == hipSuccess ? hipStreamSynchronize(stream) : result;
    }
};

// NVLink and xGMI carry atomics. Paths over PCIe differ with the switches and sockets on the way, so they get no class.
int64_t class_of_link(int from, int to) {
    int has_atomics = 0, rank = 0;
    bool known = hipDeviceGetP2PAttribute(&has_atomics, hipDevP2PAttrNativeAtomicSupported, from, to) == hipSuccess &&
                 hipDeviceGetP2PAttribute(&rank, hipDevP2PAttrPerformanceRank, from, to) == hipSuccess;
    return known && has_atomics ? 1 + rank : 0;
}

} // namespace

assay_status visit_peer(const assay_call *call, assay_round_trip *trip, assay_error *error) {
    int count = 0;
    if (assay_status status = gpu_status(hipGetDeviceCount(&count), "counting the cards", error))
        return status;
    if (trip->peer >= count)
        return ASSAY_DEVICE_ABSENT;
    journey made = {{call->device->index, trip->peer}};
    // The other card may be full, broken or another process's alone, none of which is a fault of this one.
    if (gpu_status(made.prepare(trip), "the other card cannot be used", error) != ASSAY_OK)
        return ASSAY_UNSUPPORTED;
    if (trip->direct && trip->size > offsetof(assay_round_trip, link_class))
        trip->link_class = class_of_link(call->device->index, trip->peer);
    return gpu_status(made.travel(trip, static_cast<hipStream_t>(call->stream)), "copying between cards", error);
}
