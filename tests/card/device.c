// The device `card`: 4 MiB of host memory and a virtual clock. Its faults:
//   slow=S      all work takes longer, by the share S
//   sags=S      the same, after 25 s of a process's work
//   stuck-bit   bit 37 of one word always reads 1
//   aliased     two words are one cell
//   bad-link    long copies to the host lose a bit
//   slow-link=N copies to and from the host take 1 + N times as long
//   busy        three quarters of the memory are taken
//   unusable    it does not open
#include "device.h"

#include "cpu/mapping.h"
#include <sys/resource.h>

// Only a test of most of the memory gets as far as the bad cell.
enum { MEMORY_BYTES = 4 << 20, BAD_CELL = 3400000, STUCK_BIT = 37, LONG_COPY = 1 << 18 };
static const double SAGS_AFTER = 25, LINK_BYTES_PER_SECOND = 5e10;

static struct {
    int index;
    double clock, marks[2];
    int64_t used;
    long sleeps; // of the process, when the last timed work ended
    bool has_rested;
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
    const char *model = getenv("CARD_MODEL"), *driver = getenv("CARD_DRIVER");
    snprintf(facts->name, sizeof facts->name, "%s", model ? model : "Simulated Card 4MB");
    snprintf(facts->architecture, sizeof facts->architecture, "simulated");
    snprintf(facts->driver, sizeof facts->driver, "%s", driver ? driver : "Simulator 2.0");
    snprintf(facts->runtime, sizeof facts->runtime, "Simulator 1.0");
    write_uuid(index, facts->uuid);
    write_pci_address(index, facts->pci_address);
    facts->processors = 8;
    facts->memory_bytes = MEMORY_BYTES;
    card.used = has("busy") ? MEMORY_BYTES / 4 * 3 : 0;
    *context = &card;
    return ASSAY_OK;
}

static void *stream(void *context) {
    (void)context;
    static card_stream own = {.spend = spend};
    own.card = card.index;
    return &own;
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
    double link = LINK_BYTES_PER_SECOND / (1 + has("slow-link"));
    spend((double)bytes / (direction == ASSAY_WITHIN_DEVICE ? BYTES_PER_SECOND / 2 : link));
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

// A process that was only kept waiting for a core has given none up.
static long count_sleeps(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static assay_status mark(void *context, int which, assay_error *error) {
    (void)context, (void)error;
    card.marks[which] = card.clock;
    if (which == 0)
        card.has_rested = card.sleeps && count_sleeps() > card.sleeps;
    return ASSAY_OK;
}

static assay_status elapsed(void *context, double *seconds, assay_error *error) {
    (void)context, (void)error;
    *seconds = card.marks[1] - card.marks[0];
    card.sleeps = count_sleeps();
    return ASSAY_OK;
}

const assay_device card_device = {.size = sizeof card_device,
                                  .kind = "card",
                                  .type = kDLExtDev,
                                  .open = open_card,
                                  .stream = stream,
                                  .available_bytes = available_bytes,
                                  .allocate = allocate,
                                  .release = release,
                                  .copy = copy,
                                  .set = set,
                                  .synchronize = synchronize,
                                  .mark = mark,
                                  .elapsed = elapsed};

bool holds_bad_cell(void) {
    return card.bad_cell;
}

bool has_rested(void) {
    return card.has_rested;
}
