// A double of ROCm SMI for the simulated cards, which it numbers the other way round. Its faults:
//   uncorrected=N, corrected=N   the count rises by N with each reading, from a history of 3
//   remap-pending   a page waits to be retired
//   reset           one such event
//   hot             version 7 says that heat holds the clock down
//   recent          it is version 7, whose tables have another layout, and not version 5
#include "card.h"

#include <stdbool.h>
#include <stdint.h>

enum { SUCCESS, NOT_SUPPORTED = 2, NO_DATA = 14 };

typedef struct old_table {
    uint32_t count, current;
    uint64_t hertz[32];
} old_table;

typedef struct recent_table {
    bool has_deep_sleep;
    uint32_t count, current;
    uint64_t hertz[33];
} recent_table;

typedef struct retired_page {
    uint64_t address, bytes;
    int status;
} retired_page;

typedef struct notification {
    uint32_t index;
    int event;
    char message[64];
} notification;

static int readings, waits;
static uint32_t watched;
static uint64_t events;

static int card_at(uint32_t index) {
    return card_count() - 1 - (int)index;
}

// The second of two levels is the current one. Returns the end of the table.
static uint32_t *write_table(void *table, uint64_t hertz) {
    if (fault("recent", 0)) {
        *(recent_table *)table = (recent_table){false, 2, 1, {1, hertz}};
        return (uint32_t *)((recent_table *)table + 1);
    }
    *(old_table *)table = (old_table){2, 1, {1, hertz}};
    return (uint32_t *)((old_table *)table + 1);
}

int rsmi_init(uint64_t flags) {
    return flags ? NOT_SUPPORTED : SUCCESS;
}

int rsmi_version_get(uint32_t *major) {
    *major = fault("recent", 0) ? 7 : 5;
    return SUCCESS;
}

int rsmi_version_str_get(int component, char *text, uint32_t capacity) {
    snprintf(text, capacity, "6.8.5");
    return component ? NOT_SUPPORTED : SUCCESS;
}

int rsmi_num_monitor_devices(uint32_t *count) {
    *count = (uint32_t)card_count();
    return SUCCESS;
}

int rsmi_dev_pci_id_get(uint32_t index, uint64_t *id) {
    *id = (uint64_t)(FIRST_BUS + card_at(index)) << 8;
    return SUCCESS;
}

int rsmi_dev_serial_number_get(uint32_t index, char *text, uint32_t capacity) {
    snprintf(text, capacity, "S-%d", 1000 + card_at(index));
    return SUCCESS;
}

// As on the cards that have no sensor at their edge. A reading starts with the junction's.
int rsmi_dev_temp_metric_get(uint32_t index, uint32_t sensor, int metric, int64_t *thousandths) {
    readings += sensor == 1;
    *thousandths = sensor == 1 ? 1000 * (60 + card_at(index)) : 70000;
    return sensor == 0 || metric ? NOT_SUPPORTED : SUCCESS;
}

int rsmi_dev_power_ave_get(uint32_t index, uint32_t sensor, uint64_t *microwatts) {
    (void)index, (void)sensor;
    *microwatts = 450500000;
    return SUCCESS;
}

int rsmi_dev_power_cap_get(uint32_t index, uint32_t sensor, uint64_t *microwatts) {
    (void)index, (void)sensor;
    *microwatts = 560000000;
    return SUCCESS;
}

int rsmi_dev_gpu_clk_freq_get(uint32_t index, int clock, void *table) {
    (void)index;
    write_table(table, clock == 0 ? 1700000000 : clock == 4 ? 1600000000 : 0);
    return SUCCESS;
}

int rsmi_dev_pci_bandwidth_get(uint32_t index, void *table) {
    (void)index;
    write_table(table, 16000000000)[1] = 16;
    return SUCCESS;
}

// Of the table, only the bits of the throttlers are filled in.
int rsmi_dev_gpu_metrics_info_get(uint32_t index, uint64_t *table) {
    table[112 / 8] = fault("hot", card_at(index)) ? UINT64_C(1) << 34 : 0;
    return SUCCESS;
}

// The memory controller, and a block that does not tell its counts.
int rsmi_dev_ecc_enabled_get(uint32_t index, uint64_t *blocks) {
    (void)index;
    *blocks = 1 | 4;
    return SUCCESS;
}

int rsmi_dev_ecc_count_get(uint32_t index, uint64_t block, uint64_t counts[2]) {
    counts[0] = (uint64_t)(3 + fault("corrected", card_at(index)) * readings);
    counts[1] = (uint64_t)(3 + fault("uncorrected", card_at(index)) * readings);
    return block == 1 ? SUCCESS : NOT_SUPPORTED;
}

int rsmi_dev_memory_reserved_pages_get(uint32_t index, uint32_t *count, retired_page *pages) {
    pages[0] = (retired_page){0x1000, 4096, 0};
    pages[1] = (retired_page){0x9000, 4096, fault("remap-pending", card_at(index)) != 0};
    *count = 2;
    return SUCCESS;
}

int rsmi_event_notification_init(uint32_t index) {
    watched = index;
    return SUCCESS;
}

int rsmi_event_notification_mask_set(uint32_t index, uint64_t mask) {
    events = index == watched ? mask : 0;
    return SUCCESS;
}

int rsmi_event_notification_get(int milliseconds, uint32_t *count, notification *taken) {
    (void)milliseconds;
    *count = events & 4 && fault("reset", card_at(watched)) && !waits++;
    if (*count)
        *taken = (notification){watched, 3, ""};
    return *count ? SUCCESS : NO_DATA;
}
