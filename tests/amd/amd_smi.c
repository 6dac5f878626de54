// A double of AMD SMI, version $AMD_SMI (26 by default). It writes each field at the offset that AMD's own bindings of
// that version give. Only a card's first partition has sensors. Its faults:
//   mute                          it does not start
//   uncorrected, corrected=N, deferred, xgmi-uncorrected, xgmi-corrected=N   the count rises with each reading
//   capped=P, hot=P, hot-memory=P, prochot=P   that limit holds for P% of the time
//   throttler=B   the card has no residencies, and sets the bit B
//   junction=C    it is that hot, against a limit of 110 C
//   xgmi-down=N   so many of its 7 links are down
//   lanes=N, remap-pending, reset
#include "node.h"

#include <stdint.h>

enum { SUCCESS, NOT_SUPPORTED = 2, NOT_STARTED = 34, NO_DATA = 40, MOST_DEVICES = 64 };

// A handle points at its device's place here.
static char devices[MOST_DEVICES];
static const char *watched;
static uint64_t events, readings, cycles;

#define PUT(answer, offset, type, value) memcpy((char *)(answer) + (offset), &(type){(type)(value)}, sizeof(type))

static int version(void) {
    return setting("AMD_SMI", 26);
}

static int card_of(const char *device) {
    return (int)(device - devices) / partition_count();
}

static double has(const char *device, const char *name) {
    return fault(name, card_of(device));
}

static int status_of(const char *device) {
    return (device - devices) % partition_count() ? NOT_SUPPORTED : SUCCESS;
}

int amdsmi_init(uint64_t flags) {
    return flags != 2 || fault("mute", 0) ? NOT_STARTED : SUCCESS;
}

int amdsmi_get_lib_version(uint32_t *numbers) {
    numbers[0] = (uint32_t)version();
    numbers[1] = version() == 24 ? 7 : 0;
    return SUCCESS;
}

int amdsmi_get_socket_handles(uint32_t *count, char **sockets) {
    *count = (uint32_t)(card_count() / partition_count());
    for (size_t i = 0; i < *count; i++)
        sockets[i] = devices + i * partition_count();
    return SUCCESS;
}

// They come last to first.
int amdsmi_get_processor_handles(char *socket, uint32_t *count, char **processors) {
    *count = (uint32_t)partition_count();
    for (uint32_t i = 0; i < *count; i++)
        processors[i] = socket + *count - 1 - i;
    return SUCCESS;
}

int amdsmi_get_gpu_bdf_id(const char *device, uint64_t *id) {
    uint64_t partition = (uint64_t)(device - devices) % partition_count();
    *id = partition << 28 | (uint64_t)(FIRST_BUS + card_of(device)) << 8 | partition;
    return SUCCESS;
}

int amdsmi_get_gpu_board_info(const char *device, char *answer) {
    memset(answer, 'x', 1792);
    snprintf(answer + 256, 32, "S-%d", 1000 + card_of(device));
    return status_of(device);
}

int amdsmi_get_gpu_vbios_info(const char *device, char *answer) {
    memset(answer, 'x', version() == 24 ? 256 : 1056);
    snprintf(answer + (version() == 24 ? 96 : version() == 25 ? 288 : 512), 32, "113-M3000100-102");
    return status_of(device);
}

int amdsmi_get_gpu_driver_info(const char *device, char *answer) {
    snprintf(answer, 32, "6.12.12");
    return status_of(device);
}

int amdsmi_get_power_cap_info(const char *device, uint32_t sensor, uint64_t answer[8]) {
    memset(answer, 0xff, 64);
    answer[0] = 750000000;
    return sensor ? NOT_SUPPORTED : status_of(device);
}

// There is no sensor at the edge. A reading starts with the junction's.
int amdsmi_get_temp_metric(const char *device, uint32_t sensor, int metric, int64_t *degrees) {
    readings += sensor == 1 && !metric;
    int64_t junction = has(device, "junction") ? (int64_t)has(device, "junction") : 60 + card_of(device);
    *degrees = metric == 5 ? 110 : sensor == 1 ? junction : 70;
    return sensor ? status_of(device) : NOT_SUPPORTED;
}

int amdsmi_get_clock_info(const char *device, int clock, uint32_t *answer) {
    *answer = clock == 0 ? 2100 : clock == 4 ? 1300 : UINT32_MAX;
    return status_of(device);
}

// Each limit has held for a while before the run.
static void write_residencies(const char *device, char *answer) {
    cycles += 500;
    const char *const limits[] = {"prochot", "capped", "hot", "hot-regulator", "hot-memory"};
    PUT(answer, 0, uint64_t, 900000 + cycles);
    for (size_t i = 0; i < 5; i++)
        PUT(answer, 8 + 8 * i, uint64_t, 700000 + has(device, limits[i]) * (double)cycles / 100);
}

int amdsmi_get_gpu_metrics_info(const char *device, char *answer) {
    // Version 27 has moved the fields, so whoever reads them here is wrong.
    memset(answer, version() >= 27 ? 1 : 0xff, 4544);
    if (version() >= 27)
        return SUCCESS;
    PUT(answer, has(device, "throttler") ? 22 : 120, uint16_t, 450);
    if (has(device, "throttler"))
        PUT(answer, 112, uint64_t, UINT64_C(1) << (int)has(device, "throttler"));
    else
        write_residencies(device, answer + 424);
    return status_of(device);
}

int amdsmi_get_power_info(const char *device, char *answer) {
    PUT(answer, 8, uint32_t, 450);
    PUT(answer, 12, uint32_t, UINT16_MAX);
    return version() >= 26 ? status_of(device) : NOT_SUPPORTED;
}

int amdsmi_get_violation_status(const char *device, char *answer) {
    memset(answer, 0xff, 6016);
    write_residencies(device, answer + 16);
    return status_of(device);
}

int amdsmi_get_pcie_info(const char *device, char *answer) {
    PUT(answer, 0, uint16_t, 16);
    PUT(answer, 96, uint16_t, has(device, "lanes") ? has(device, "lanes") : 16);
    PUT(answer, 100, uint32_t, 32000);
    PUT(answer, 112, uint64_t, 7);
    return status_of(device);
}

// The first is the card's link to itself, which is disabled.
int amdsmi_get_gpu_xgmi_link_status(const char *device, uint32_t *answer) {
    answer[0] = 8;
    answer[1] = 2;
    for (int link = 1; link < 8; link++)
        answer[1 + link] = link > has(device, "xgmi-down");
    return version() >= 25 ? status_of(device) : NOT_SUPPORTED;
}

int amdsmi_get_gpu_ecc_enabled(const char *device, uint64_t *blocks) {
    *blocks = 1 | 128;
    return status_of(device);
}

int amdsmi_get_gpu_ecc_count(const char *device, uint64_t block, uint64_t counts[8]) {
    memset(counts, 0, 64);
    counts[0] = readings * (uint64_t)has(device, block == 1 ? "corrected" : "xgmi-corrected");
    counts[1] = readings * (uint64_t)has(device, block == 1 ? "uncorrected" : "xgmi-uncorrected") + 3 * (block == 1);
    counts[2] = block == 1 ? readings * (uint64_t)has(device, "deferred") : 0;
    return status_of(device);
}

int amdsmi_get_gpu_memory_reserved_pages(const char *device, uint32_t *count, char *pages) {
    *count = 2;
    PUT(pages, 24 + 16, int, has(device, "remap-pending"));
    return status_of(device);
}

int amdsmi_init_gpu_event_notification(const char *device) {
    watched = device;
    return SUCCESS;
}

int amdsmi_set_gpu_event_notification_mask(const char *device, uint64_t mask) {
    events = device == watched ? mask : 0;
    return SUCCESS;
}

int amdsmi_get_gpu_event_notification(int milliseconds, uint32_t *count, char *answer) {
    (void)milliseconds;
    *count = events & 4 && has(watched, "reset");
    events = 0;
    if (*count)
        PUT(answer, 8, int, 3);
    return *count ? SUCCESS : NO_DATA;
}
