// The probes of the device `card`: the host's, or those of the emulator whose plugin is CARD_PROBES. Their faults:
//   slow-memory   streams have half their bandwidth
//   low-peak      the theoretical peak is understated
//   bad-triad     triad's last element is an ulp too large
//   bad-peer=N    copies to card N lose a bit
//   slow-peer=N   copies to card N take ten times as long, and slow-peers makes all do so
//   pcie          its links have no class, and so need not be alike
//   crowded=N     copies to card N lose a bit, but only while all links are loaded; crowded-host does so to the host
//   narrow-bus=N  with all links loaded, copies take 1 + N times as long
//   together=N    such copies fail unless N cards have begun them, as files in the working folder tell
//   bad-unit=N    multiprocessor N gets a bit of an f64 result wrong, and tired=N has it do so only in its Nth test
//   old-probes    it has only the probes of the first release
//   jealous       a stream fails if another process in the same folder is streaming
//   busy-peer=N   card N cannot be visited
//   flushes       f32 multiply-adds flush subnormal results
//   faults, hangs the test of the memory does
//   dies          that test kills its supervisor
//   no-probes     there are none
#include "device.h"

#include "cpu/probes.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stddef.h>
#include <sys/file.h>
#include <unistd.h>

static const double SWEEP_SECONDS = 0.05, UNIT_SECONDS = 0.01, PEER_BYTES_PER_SECOND = 4e11,
                    HOST_BYTES_PER_SECOND = 4e10;
enum { BAD_THREAD = 70, BAD_BIT = 41 };

static struct {
    const assay_probes *probes;
    const assay_device *device; // NULL for the host
    assay_device_facts facts;
    assay_call call;
} lender = {.probes = &host_probes};

static void borrow_from(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const assay_plugin *(*plugin)(void) = NULL;
    const assay_probes *(*probes)(void) = NULL;
    if (!library || !(*(void **)&plugin = dlsym(library, "assay_plugin_entry")) ||
        !(*(void **)&probes = dlsym(library, "assay_probes_entry")))
        abort();
    lender.probes = probes();
    lender.device = plugin()->devices;
    lender.call = (assay_call){.size = sizeof lender.call, .op = "probe", .device = &lender.facts};
    if (lender.device->open(0, &lender.call.context, &lender.facts, &(assay_error){0}) != ASSAY_OK)
        abort();
    lender.call.stream = lender.device->stream(lender.call.context);
}

static assay_status finish(assay_status status, assay_error *error) {
    return status == ASSAY_OK && lender.device ? lender.device->synchronize(lender.call.context, true, error) : status;
}

#define BORROWED(probe, work)                                                                                          \
    (lender.call.dtype = call->dtype, finish(lender.probes->probe(&lender.call, work, error), error))

static assay_status sweep(const assay_call *call, const assay_sweep *work, assay_error *error) {
    if (holds_bad_cell() && has("faults"))
        return assay_fail(error, ASSAY_DEVICE_FAULT, "an uncorrectable error");
    if (holds_bad_cell() && has("dies"))
        kill(getppid(), SIGKILL);
    while (holds_bad_cell() && (has("hangs") || has("dies")))
        pause();
    assay_status status = BORROWED(sweep, work);
    spend(SWEEP_SECONDS);
    return status;
}

static assay_status stream(const assay_call *call, const assay_streaming *work, assay_error *error) {
    static int claim = -1;
    if (has("jealous") && claim < 0 && flock(claim = open(".", O_RDONLY), LOCK_EX | LOCK_NB) != 0)
        return assay_fail(error, ASSAY_DEVICE_FAULT, "another card is streaming");
    assay_status status = BORROWED(stream, work);
    if (work->kind == ASSAY_TRIAD && has("bad-triad"))
        work->out[work->count - 1] = nextafter(work->out[work->count - 1], INFINITY);
    int arrays = work->kind == ASSAY_ADD || work->kind == ASSAY_TRIAD ? 3 : 2;
    spend(8.0 * arrays * (double)work->count / BYTES_PER_SECOND * (1 + has("slow-memory")));
    return status;
}

static assay_status checksum(const assay_call *call, const assay_checksum *work, assay_error *error) {
    return BORROWED(checksum, work);
}

static assay_status multiply_add(const assay_call *call, void *operands, assay_error *error) {
    assay_status status = BORROWED(multiply_add, operands);
    if (call->dtype == ASSAY_F32 && has("flushes") && !isnormal(*(float *)operands))
        *(float *)operands = 0;
    return status;
}

static double peak_bytes_per_second(const assay_call *call) {
    (void)call;
    return BYTES_PER_SECOND / (has("low-peak") ? 2 : 0.8);
}

static assay_status visit_peer(const assay_call *call, assay_round_trip *trip, assay_error *error) {
    (void)call;
    if (trip->peer >= card_count())
        return ASSAY_DEVICE_ABSENT;
    if (fault("unusable", trip->peer) || (trip->peer && has("busy-peer") == trip->peer))
        return assay_fail(error, ASSAY_UNSUPPORTED, "the other card cannot be used");
    memcpy(trip->to, trip->from, trip->bytes);
    if (trip->peer && has("bad-peer") == trip->peer)
        *(char *)trip->to ^= 1;
    trip->seconds[0] = trip->seconds[1] = (double)trip->bytes / PEER_BYTES_PER_SECOND;
    if (has("slow-peers") || (trip->peer && has("slow-peer") == trip->peer))
        trip->seconds[1] *= 10;
    trip->direct = true;
    trip->link_class = !has("pcie");
    return ASSAY_OK;
}

// Each card leaves a file before it waits for the start, and counts those of the others after it.
static bool start_together(const assay_call *call, const assay_exchange *work) {
    char name[NAME_BYTES];
    int ready = 0, to_host = work->peers[0] == ASSAY_HOST_PEER;
    snprintf(name, sizeof name, "ready-%d-%d", to_host, call->device->index);
    if (has("together")) {
        usleep(100000 * (useconds_t)call->device->index);
        close(creat(name, 0600));
    }
    work->await_start();
    for (int card = 0; card < card_count(); card++) {
        snprintf(name, sizeof name, "ready-%d-%d", to_host, card);
        ready += access(name, F_OK) == 0;
    }
    return ready >= has("together");
}

static assay_status exchange(const assay_call *call, assay_exchange *work, assay_error *error) {
    if (!start_together(call, work))
        return assay_fail(error, ASSAY_DEVICE_FAULT, "the other cards are not copying");
    for (int i = 0; i < work->peer_count; i++) {
        int peer = work->peers[i];
        if (peer == ASSAY_HOST_PEER ? has("crowded-host") : peer && has("crowded") == peer)
            ((char *)work->parcels)[(2 * (size_t)i + 1) * work->parcel_bytes] ^= 8;
    }
    double one_way = work->peers[0] == ASSAY_HOST_PEER ? HOST_BYTES_PER_SECOND : PEER_BYTES_PER_SECOND;
    work->bytes_per_second = 2 * one_way / (1 + has("narrow-bus"));
    return ASSAY_OK;
}

static assay_status compare(const assay_call *call, const assay_comparison *work, assay_error *error) {
    return BORROWED(compare, work);
}

// Blocks are dealt to the multiprocessors in turn, and it has no matrix units.
static assay_status test_unit(const assay_call *call, const assay_unit_test *work, assay_error *error) {
    static int tests;
    if (work->unit >= ASSAY_UNIT_F16_MATRIX)
        return assay_fail(error, ASSAY_UNSUPPORTED, "there is no such unit");
    bool fails = work->unit == ASSAY_UNIT_F64 && (++tests == has("tired") || !has("tired")) && has("bad-unit");
    for (int block = 0; block < work->blocks; block++) {
        assay_unit_result *result = &work->results[block];
        result->multiprocessor = (uint64_t)(block % call->device->processors);
        for (int thread = 0; thread < ASSAY_UNIT_THREADS; thread++)
            result->words[thread] = assay_mix(work->seed + work->unit, (uint64_t)thread);
        if (fails && (double)result->multiprocessor == has("bad-unit"))
            result->words[BAD_THREAD] ^= UINT64_C(1) << BAD_BIT;
    }
    spend(UNIT_SECONDS);
    return ASSAY_OK;
}

const assay_probes *assay_probes_entry(void) {
    static assay_probes probes;
    probes = (assay_probes){sizeof probes,         sweep,      stream,   checksum, multiply_add,
                            peak_bytes_per_second, visit_peer, exchange, compare,  test_unit};
    if (has("old-probes"))
        probes.size = offsetof(assay_probes, exchange);
    if (getenv("CARD_PROBES") && !lender.device)
        borrow_from(getenv("CARD_PROBES"));
    return has("no-probes") ? NULL : &probes;
}
