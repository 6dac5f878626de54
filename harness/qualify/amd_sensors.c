// Reads what AMD SMI and ROCm SMI give alike: heat, errors, retired pages and the reasons for a low clock.
#include "qualify/amd_sensors.h"

enum { SENSOR_EDGE, SENSOR_JUNCTION, SENSOR_MEMORY };
enum { HEAT_NOW = 0, HEAT_CRITICAL = 5 };
enum { BLOCK_MEMORY_CONTROLLER = 1, BLOCK_XGMI = 128 };
enum { PAGE_PENDING = 1, PAGE_UNRESERVABLE = 2, MOST_PAGES = 1024 };

// The driver's bits for the limits on power, on heat, and on the signals of the regulators and the board.
static const uint64_t POWER_THROTTLERS = 0xff, HEAT_THROTTLERS = UINT64_C(0xfff) << 32,
                      JUNCTION_THROTTLER = UINT64_C(1) << 36, SIGNAL_THROTTLERS = UINT64_C(0xf) << 44;

_Static_assert(offsetof(amd_metrics, throttlers) == 112 && offsetof(amd_metrics, residencies) == 424, "AMD's layout");

typedef struct retired_page {
    uint64_t address, bytes;
    int status;
} retired_page;

// A deferred error is an uncorrected one whose data has not been read yet. ROCm SMI leaves that count alone.
typedef struct error_counts {
    uint64_t corrected, uncorrected, deferred, reserved[13];
} error_counts;

assay_status amd_start(sensors *sensors, assay_error *error) {
    if (!(sensors->card = malloc(sizeof(amd_card))))
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "there is no memory to open it");
    *amd_card_of(sensors) = (amd_card){.pci_id = UINT64_MAX, .counted.cycles = UINT64_MAX};
    return ASSAY_OK;
}

// A partition's number is in the function, or in the bits between the domain and the bus.
void amd_offer(sensors *sensors, void *handle, uint32_t index, uint64_t pci_id, const char *pci_address) {
    phrase slot = phrase_of("%04x:%02x:%02x.", (unsigned)(pci_id >> 32), (unsigned)(pci_id >> 8 & 0xff),
                            (unsigned)(pci_id >> 3 & 0x1f));
    amd_card *card = amd_card_of(sensors);
    if (strncasecmp(pci_address, slot.text, strlen(slot.text)) != 0 || pci_id >= card->pci_id)
        return;
    card->handle = handle;
    card->pci_id = pci_id;
    sensors->index = index;
}

static bool read_checked_blocks(const sensors *sensors, uint64_t *blocks) {
    return !AMD_CALL(sensors, "amdsmi_get_gpu_ecc_enabled", "rsmi_dev_ecc_enabled_get", (uint64_t *), blocks);
}

assay_status amd_describe(sensors *sensors, card_facts *facts, assay_error *error) {
    amd_card *card = amd_card_of(sensors);
    if (card->pci_id == UINT64_MAX)
        return assay_fail(error, ASSAY_UNSUPPORTED, "it has no card with this PCI address");
    uint64_t blocks = 0;
    if (read_checked_blocks(sensors, &blocks))
        APPEND(facts->ecc_mode, blocks & BLOCK_MEMORY_CONTROLLER ? "on" : "off");
    // AMD SMI gives several limits, of which this is the first.
    uint64_t microwatts[16] = {0};
    bool has_limit = !AMD_CALL(sensors, "amdsmi_get_power_cap_info", "rsmi_dev_power_cap_get", (uint32_t, uint64_t *),
                               0, microwatts);
    facts->power_limit = card->power_limit = has_limit && *microwatts ? (double)*microwatts / 1e6 : NAN;
    card->has_events = card->handle
                           ? !SENSORS_CALL(sensors, "amdsmi_init_gpu_event_notification", (void *), card->handle)
                           : !SENSORS_CALL(sensors, "rsmi_event_notification_init", (uint32_t), sensors->index);
    facts->has_events = card->has_events &&
                        !AMD_CALL(sensors, "amdsmi_set_gpu_event_notification_mask", "rsmi_event_notification_mask_set",
                                  (uint64_t), UINT64_C(1) << (AMD_EVENT_RESET - 1));
    return ASSAY_OK;
}

// ROCm SMI counts in thousandths.
static double degrees(const sensors *sensors, uint32_t sensor, int metric) {
    int64_t heat = 0;
    if (AMD_CALL(sensors, "amdsmi_get_temp_metric", "rsmi_dev_temp_metric_get", (uint32_t, int, int64_t *), sensor,
                 metric, &heat))
        return NAN;
    return amd_card_of(sensors)->handle ? (double)heat : (double)heat / 1e3;
}

static void add_count(double *reading, uint64_t count) {
    *reading = fmax(*reading, 0) + (double)count;
}

// The call that is meant for the errors of xGMI fails from the MI300 on, so they are taken from its block.
static void read_errors(const sensors *sensors, double readings[GAUGE_COUNT]) {
    uint64_t blocks = 0;
    for (blocks = read_checked_blocks(sensors, &blocks) ? blocks : 0; blocks; blocks &= blocks - 1) {
        uint64_t block = blocks & -blocks;
        error_counts counts = {0};
        if (AMD_CALL(sensors, "amdsmi_get_gpu_ecc_count", "rsmi_dev_ecc_count_get", (uint64_t, error_counts *), block,
                     &counts))
            continue;
        add_count(&readings[block == BLOCK_XGMI ? GAUGE_GPU_LINK_REPLAYS : GAUGE_CORRECTED], counts.corrected);
        add_count(&readings[block == BLOCK_XGMI ? GAUGE_GPU_LINK_FAILURES : GAUGE_UNCORRECTED],
                  counts.uncorrected + counts.deferred);
    }
}

static void read_pages(const sensors *sensors, double readings[GAUGE_COUNT]) {
    retired_page pages[MOST_PAGES] = {{0}};
    uint32_t count = MOST_PAGES;
    if (AMD_CALL(sensors, "amdsmi_get_gpu_memory_reserved_pages", "rsmi_dev_memory_reserved_pages_get",
                 (uint32_t *, retired_page *), &count, pages))
        return;
    readings[GAUGE_REMAPPED] = count;
    readings[GAUGE_REMAP_PENDING] = readings[GAUGE_REMAP_FAILED] = 0;
    for (int64_t i = 0; i < smaller(count, MOST_PAGES); i++)
        if (pages[i].status == PAGE_PENDING || pages[i].status == PAGE_UNRESERVABLE)
            readings[pages[i].status == PAGE_PENDING ? GAUGE_REMAP_PENDING : GAUGE_REMAP_FAILED] = 1;
}

void amd_read_health(const sensors *sensors, double readings[GAUGE_COUNT]) {
    // Some cards have only one of the two sensors.
    readings[GAUGE_TEMPERATURE] =
        fmax(degrees(sensors, SENSOR_JUNCTION, HEAT_NOW), degrees(sensors, SENSOR_EDGE, HEAT_NOW));
    readings[GAUGE_MEMORY_TEMPERATURE] = degrees(sensors, SENSOR_MEMORY, HEAT_NOW);
    read_errors(sensors, readings);
    read_pages(sensors, readings);
}

// A count that is unknown never changes, and one that has wrapped tells nothing.
static uint64_t increase_of(uint64_t before, uint64_t now) {
    return now > before ? now - before : 0;
}

// Each gauge is the share of the time since the last reading. The counts stand still for up to 100 ms, and a reading
// within that time repeats the last shares.
static void read_residencies(amd_card *card, const residencies *now, double readings[GAUGE_COUNT]) {
    const residencies *before = &card->counted, *increase = &card->increase;
    if (increase_of(before->cycles, now->cycles))
        card->increase = (residencies){increase_of(before->cycles, now->cycles),
                                       increase_of(before->prochot, now->prochot),
                                       increase_of(before->power, now->power),
                                       increase_of(before->socket_heat, now->socket_heat),
                                       increase_of(before->regulator_heat, now->regulator_heat),
                                       increase_of(before->memory_heat, now->memory_heat)};
    card->counted = *now;
    if (!increase->cycles)
        return;
    double cycles = (double)increase->cycles;
    double hot =
        fmax((double)increase->socket_heat, fmax((double)increase->regulator_heat, (double)increase->memory_heat));
    readings[GAUGE_POWER_CAPPED] = fmin(1, (double)increase->power / cycles);
    readings[GAUGE_HOT] = fmin(1, hot / cycles);
    readings[GAUGE_SLOWED] = fmin(1, (double)increase->prochot / cycles);
    // AMD SMI too calls a limit active from 1% on.
    readings[GAUGE_BRAKED] = readings[GAUGE_SLOWED] >= 0.01;
}

static void read_throttlers(const sensors *sensors, uint64_t bits, double readings[GAUGE_COUNT]) {
    // Radeon cards set the junction's bit even when they are idle and cold.
    if (bits & JUNCTION_THROTTLER &&
        !(readings[GAUGE_TEMPERATURE] >= degrees(sensors, SENSOR_JUNCTION, HEAT_CRITICAL) - 5))
        bits &= ~JUNCTION_THROTTLER;
    readings[GAUGE_POWER_CAPPED] = (bits & POWER_THROTTLERS) != 0;
    readings[GAUGE_HOT] = (bits & HEAT_THROTTLERS) != 0;
    readings[GAUGE_SLOWED] = readings[GAUGE_BRAKED] = (bits & SIGNAL_THROTTLERS) != 0;
}

void amd_read_throttling(const sensors *sensors, const amd_metrics *metrics, double readings[GAUGE_COUNT]) {
    double share = readings[GAUGE_POWER] / amd_card_of(sensors)->power_limit;
    if (isfinite(share))
        readings[GAUGE_POWER_CAPPED] = share >= 0.95;
    if (metrics->residencies.cycles != UINT64_MAX)
        read_residencies(amd_card_of(sensors), &metrics->residencies, readings);
    else if (metrics->throttlers != UINT64_MAX)
        read_throttlers(sensors, metrics->throttlers, readings);
}

// 2.5, 5 and 8 GT/s, and from there on twice as many in each generation.
double amd_link_generation(double transfers_per_second) {
    double rate = transfers_per_second / 1e9;
    return rate < 8 ? round(rate / 2.5) : round(log2(rate));
}
