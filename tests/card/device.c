// The device `card`: 4 MiB of host memory, a virtual clock, and the host's probes. Its faults:
//   slow=S        all work takes longer, by the share S       sags=S      the same, after 15 s of a process's work
//   stuck-bit     bit 37 of one word always reads 1           aliased     two words are one cell
//   slow-memory   the memory has half its bandwidth           bad-triad   triad's last element is wrong
//   bad-link      long copies to the host lose a bit          bad-peer=N  so do copies to card N
//   busy          three quarters of the memory are taken      busy-peer=N card N cannot be visited
//   unusable      it does not open                            dies        its supervisor is killed in a sweep
//   faults, hangs a sweep does                                flushes     f32 multiply-adds flush subnormal results
//   no-probes     it offers none
#include "device.h"

#include "cpu/mapping.h"
#include "cpu/probes.h"
#include <math.h>
#include <signal.h>
#include <unistd.h>

// Only a test of most of the memory gets as far as the bad cell.
enum { MEMORY_BYTES = 4 << 20, BAD_CELL = 3400000, STUCK_BIT = 37, LONG_COPY = 1 << 18 };
static const double SAGS_AFTER = 15, SWEEP_SECONDS = 0.05, LINK_BYTES_PER_SECOND = 5e10, PEER_BYTES_PER_SECOND = 4e11;

static struct {
    int index;
    double clock, marks[2];
    int64_t used;
    uint64_t *bad_cell; // while a block holds it
} card;

double has(const char *name) {
    return fault(name, card.index);
}

void spend(double seconds) {
    card.clock += seconds * (1 + has("slow")) * (card.clock > SAGS_AFTER ? 1 + has("sags") : 1);
    if (card.bad_cell && has("stuck-bit"))
        *card.bad_cell |= UINT64_C(1) << STUCK_BIT;
    if (card.bad_cell && has("aliased"))
        card.bad_cell[0] = card.bad_cell[1];
}

static assay_status open_card(int index, void **context, assay_device_facts *facts, assay_error *error) {
    if (index >= card_count())
        return assay_fail(error, ASSAY_DEVICE_ABSENT, "there are only %d cards", card_count());
    card.index = index;
    if (has("unusable"))
        return assay_fail(error, ASSAY_DEVICE_FAULT, "the card does not answer");
    const char *model = getenv("CARD_MODEL");
    snprintf(facts->name, sizeof facts->name, "%s", model ? model : "Simulated Card 4MB");
    snprintf(facts->architecture, sizeof facts->architecture, "simulated");
    snprintf(facts->driver, sizeof facts->driver, "Simulator 2.0");
    snprintf(facts->runtime, sizeof facts->runtime, "Simulator 1.0");
    write_uuid(index, facts->uuid);
    write_pci_address(index, facts->pci_address);
    facts->processors = 8;
    facts->memory_bytes = MEMORY_BYTES;
    card.used = has("busy") ? MEMORY_BYTES / 4 * 3 : 0;
    *context = &card;
    return ASSAY_OK;
}

static int64_t available_bytes(void *context) {
    (void)context;
    return MEMORY_BYTES - card.used;
}

// Blocks lie one after another in the card's memory.
static assay_status allocate(void *context, size_t bytes, assay_block *block, assay_error *error) {
    if (bytes > (size_t)available_bytes(context))
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "the card has no %zu bytes free", bytes);
    assay_status status = map_fenced_block(context, bytes, block, error);
    if (status != ASSAY_OK)
        return status;
    if (card.used <= BAD_CELL && BAD_CELL < card.used + (int64_t)block->bytes)
        card.bad_cell = (uint64_t *)block->memory + (BAD_CELL - card.used) / 8;
    card.used += (int64_t)block->bytes;
    return ASSAY_OK;
}

static void release(void *context, const assay_block *block) {
    if ((uintptr_t)card.bad_cell - (uintptr_t)block->memory < block->bytes)
        card.bad_cell = NULL;
    card.used -= (int64_t)block->bytes;
    unmap_fenced_block(context, block);
}

static assay_status copy(void *context, void *to, const void *from, size_t bytes, assay_direction direction,
                         assay_error *error) {
    (void)context, (void)error;
    memcpy(to, from, bytes);
    if (direction == ASSAY_TO_HOST && bytes >= LONG_COPY && has("bad-link"))
        ((char *)to)[bytes / 2] ^= 4;
    spend((double)bytes / (direction == ASSAY_WITHIN_DEVICE ? BYTES_PER_SECOND / 2 : LINK_BYTES_PER_SECOND));
    return ASSAY_OK;
}

static assay_status set(void *context, void *to, int byte, size_t bytes, assay_error *error) {
    (void)context, (void)error;
    memset(to, byte, bytes);
    spend((double)bytes / BYTES_PER_SECOND);
    return ASSAY_OK;
}

static assay_status synchronize(void *context, bool every_stream, assay_error *error) {
    (void)context, (void)every_stream, (void)error;
    return ASSAY_OK;
}

static assay_status mark(void *context, int which, assay_error *error) {
    (void)context, (void)error;
    card.marks[which] = card.clock;
    return ASSAY_OK;
}

static assay_status elapsed(void *context, double *seconds, assay_error *error) {
    (void)context, (void)error;
    *seconds = card.marks[1] - card.marks[0];
    return ASSAY_OK;
}

const assay_device card_device = {.size = sizeof card_device,
                                  .kind = "card",
                                  .type = kDLExtDev,
                                  .open = open_card,
                                  .available_bytes = available_bytes,
                                  .allocate = allocate,
                                  .release = release,
                                  .copy = copy,
                                  .set = set,
                                  .synchronize = synchronize,
                                  .mark = mark,
                                  .elapsed = elapsed};

static assay_status sweep(const assay_call *call, const assay_sweep *work, assay_error *error) {
    if (card.bad_cell && has("faults"))
        return assay_fail(error, ASSAY_DEVICE_FAULT, "an uncorrectable error");
    if (card.bad_cell && has("dies"))
        kill(getppid(), SIGKILL);
    while (card.bad_cell && (has("hangs") || has("dies")))
        pause();
    assay_status status = host_probes.sweep(call, work, error);
    spend(SWEEP_SECONDS);
    return status;
}

static assay_status stream(const assay_call *call, const assay_streaming *work, assay_error *error) {
    assay_status status = host_probes.stream(call, work, error);
    if (work->kind == ASSAY_TRIAD && has("bad-triad"))
        work->out[work->count - 1] = nextafter(work->out[work->count - 1], INFINITY);
    int arrays = work->kind == ASSAY_ADD || work->kind == ASSAY_TRIAD ? 3 : 2;
    spend(8.0 * arrays * (double)work->count / BYTES_PER_SECOND * (1 + has("slow-memory")));
    return status;
}

static assay_status multiply_add(const assay_call *call, void *operands, assay_error *error) {
    assay_status status = host_probes.multiply_add(call, operands, error);
    if (call->dtype == ASSAY_F32 && has("flushes") && !isnormal(*(float *)operands))
        *(float *)operands = 0;
    return status;
}

static double peak_bytes_per_second(const assay_call *call) {
    (void)call;
    return BYTES_PER_SECOND / 0.8;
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
    trip->direct = true;
    return ASSAY_OK;
}

const assay_probes *assay_probes_entry(void) {
    static assay_probes probes;
    probes = (assay_probes){sizeof probes,         sweep,     stream, host_probes.checksum, multiply_add,
                            peak_bytes_per_second, visit_peer};
    return has("no-probes") ? NULL : &probes;
}
