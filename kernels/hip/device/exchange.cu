// The probe that loads all of a card's links at once, in both directions. Each parcel has a stream of its own.
#include "hip/device/links.h"
#include "hip/portable.h"

#include <chrono>
#include <vector>

namespace {

// Both buffers are plain allocations, since a fenced block is mapped for its own card alone.
struct parcel {
    int card, peer;
    size_t bytes;
    void *here = nullptr, *there = nullptr;
    hipStream_t stream = nullptr;
    bool is_away = false;

    ~parcel() {
        (void)hipFree(here);
        if (there)
            (void)(peer == ASSAY_HOST_PEER ? hipHostFree(there) : hipFree(there));
        if (stream)
            (void)hipStreamDestroy(stream);
    }

    // It ends on our own card, also after a failure.
    hipError_t allocate_there() {
        if (peer == ASSAY_HOST_PEER)
            return hipHostMalloc(&there, bytes, 0U);
        hipError_t result = hipSetDevice(peer);
        if (result == hipSuccess)
            result = hipMalloc(&there, bytes);
        hipError_t returned = hipSetDevice(card);
        return result == hipSuccess ? returned : result;
    }

    hipError_t allocate() {
        hipError_t result = allocate_there();
        if (result == hipSuccess)
            result = hipMalloc(&here, bytes);
        return result == hipSuccess ? hipStreamCreateWithFlags(&stream, hipStreamNonBlocking) : result;
    }

    hipError_t cross() {
        is_away = !is_away;
        void *to = is_away ? there : here, *from = is_away ? here : there;
        if (peer == ASSAY_HOST_PEER)
            return hipMemcpyAsync(to, from, bytes, is_away ? hipMemcpyDeviceToHost : hipMemcpyHostToDevice, stream);
        return hipMemcpyPeerAsync(to, is_away ? peer : card, from, is_away ? card : peer, bytes, stream);
    }

    hipError_t set_out(const void *place, bool starts_away) {
        hipError_t result = hipMemcpyAsync(here, place, bytes, hipMemcpyDeviceToDevice, stream);
        return result == hipSuccess && starts_away ? cross() : result;
    }

    // Its buffer is cleared first, so that a link that delivers nothing cannot pass.
    hipError_t come_home(void *place) {
        hipError_t result = is_away ? hipSuccess : cross();
        if (result == hipSuccess)
            result = hipMemsetAsync(here, 0, bytes, stream);
        if (result == hipSuccess)
            result = cross();
        return result == hipSuccess ? hipMemcpyAsync(place, here, bytes, hipMemcpyDeviceToDevice, stream) : result;
    }
};

// Starts a step for every parcel, and then waits for them all.
template <class Step> hipError_t all_at_once(std::vector<parcel> &parcels, Step step) {
    hipError_t result = hipSuccess;
    for (size_t i = 0; i < parcels.size() && result == hipSuccess; i++)
        result = step(parcels[i], i);
    for (size_t i = 0; i < parcels.size() && result == hipSuccess; i++)
        result = hipStreamSynchronize(parcels[i].stream);
    return result;
}

hipError_t shuttle(std::vector<parcel> &parcels, assay_exchange *work) {
    auto place = [&](size_t i) { return static_cast<char *>(work->parcels) + i * work->parcel_bytes; };
    hipError_t result = all_at_once(parcels, [&](parcel &each, size_t i) { return each.set_out(place(i), i % 2); });
    work->await_start();
    auto start = std::chrono::steady_clock::now();
    double seconds = 0, bytes = 0;
    while (result == hipSuccess && seconds < work->seconds) {
        result = all_at_once(parcels, [](parcel &each, size_t) { return each.cross(); });
        bytes += static_cast<double>(parcels.size() * work->parcel_bytes);
        seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    if (result != hipSuccess)
        return result;
    work->bytes_per_second = bytes / seconds;
    return all_at_once(parcels, [&](parcel &each, size_t i) { return each.come_home(place(i)); });
}

} // namespace

assay_status exchange(const assay_call *call, assay_exchange *work, assay_error *error) {
    if (assay_status status = gpu_status(hipDeviceSynchronize(), "filling the parcels", error))
        return status;
    std::vector<parcel> parcels(2 * static_cast<size_t>(work->peer_count));
    for (size_t i = 0; i < parcels.size(); i++) {
        parcels[i].card = call->device->index;
        parcels[i].peer = work->peers[i / 2];
        parcels[i].bytes = work->parcel_bytes;
        if (gpu_status(parcels[i].allocate(), "allocating the buffers", error) != ASSAY_OK)
            return ASSAY_UNSUPPORTED;
    }
    return gpu_status(shuttle(parcels, work), "copying over all links at once", error);
}
