// NVIDIA's sensors, through NVML. Its header is missing from many toolkits, so what is needed of it is stated here.
#include "qualify/sensors.h"

#include <glob.h>

enum { ERROR_INVALID_ARGUMENT = 2, ERROR_NOT_SUPPORTED, ERROR_CORRUPTED_INFOROM = 14, ERROR_GPU_IS_LOST };
enum { CLOCK_SM = 1, CLOCK_MEMORY = 2, EVENT_XID = 8 };
enum { FIELD_MEMORY_TEMPERATURE = 82, FIELD_RECOVERY_ACTION = 230 };
enum {
    POWER_CAP = 0x4,
    HARDWARE_SLOWDOWN = 0x8,
    THERMAL_SLOWDOWN = 0x20,
    HARDWARE_THERMAL_SLOWDOWN = 0x40,
    POWER_BRAKE = 0x80
};
enum { MOST_LINKS = 36, REMOTE_SWITCH = 2, TYPE_UNSIGNED = 1 };
enum { LINK_REPLAYS = 161, LINK_RECOVERIES = 162, LINK_CRC_ERRORS = 163 };        // fields, up to NVLink 4
enum { LINK_5_RECEIVE_ERRORS = 208, LINK_5_RECOVERIES = 215 };                    // and from then on
enum { COUNTER_REPLAYS, COUNTER_RECOVERIES, COUNTER_FLIT_CRC, COUNTER_DATA_CRC }; // of cards that have neither
enum { CORRECTED, UNCORRECTED };
enum { SINCE_DRIVER_LOADED, LIFETIME };

typedef struct sram_status {
    unsigned version;
    unsigned long long counts[11];
    unsigned threshold_exceeded;
} sram_status;

typedef struct field_value {
    unsigned field, scope;
    long long timestamp, latency;
    int type, status;
    union {
        unsigned narrow;
        unsigned long long wide;
    } value;
} field_value;

typedef struct event_data {
    void *card;
    unsigned long long type, data;
    unsigned instances[2];
} event_data;

static double read_number(const sensors *sensors, const char *function) {
    unsigned value = 0;
    return SENSORS_CALL(sensors, function, (void *, unsigned *), sensors->card, &value) ? NAN : (double)value;
}

static double read_chosen(const sensors *sensors, const char *function, int which) {
    unsigned value = 0;
    return SENSORS_CALL(sensors, function, (void *, int, unsigned *), sensors->card, which, &value) ? NAN
                                                                                                    : (double)value;
}

static void read_text(const sensors *sensors, const char *function, char *text, unsigned capacity) {
    if (SENSORS_CALL(sensors, function, (void *, char *, unsigned), sensors->card, text, capacity))
        *text = '\0';
}

static double read_field(const sensors *sensors, unsigned which) {
    field_value field = {.field = which};
    int status =
        SENSORS_CALL(sensors, "nvmlDeviceGetFieldValues", (void *, int, field_value *), sensors->card, 1, &field);
    return status || field.status ? NAN : (double)field.value.narrow;
}

static double count_errors(const sensors *sensors, int kind, int period) {
    unsigned long long count = 0;
    int status = SENSORS_CALL(sensors, "nvmlDeviceGetTotalEccErrors", (void *, int, int, unsigned long long *),
                              sensors->card, kind, period, &count);
    return status ? NAN : (double)count;
}

// What the card keeps in its flash memory.
static void read_history(const sensors *sensors, card_facts *facts) {
    facts->lifetime_uncorrected = count_errors(sensors, UNCORRECTED, LIFETIME);
    sram_status sram = {.version = sizeof sram | 1U << 24};
    if (!SENSORS_CALL(sensors, "nvmlDeviceGetSramEccErrorStatus", (void *, sram_status *), sensors->card, &sram))
        facts->sram_is_worn = sram.threshold_exceeded != 0;
    int status = SENSORS_CALL(sensors, "nvmlDeviceValidateInforom", (void *), sensors->card);
    if (!status || status == ERROR_CORRUPTED_INFOROM)
        facts->inforom_is_corrupt = status != 0;
}

// The driver's list also has the cards that a job's control group hides, and those that have fallen off the bus.
static void count_cards(const sensors *sensors, const char *pci_address, card_facts *facts) {
    unsigned count = 0;
    if (SENSORS_CALL(sensors, "nvmlDeviceGetCount_v2", (unsigned *), &count))
        return;
    glob_t listed = {0};
    glob("/proc/driver/nvidia/gpus/*", 0, NULL, &listed);
    for (size_t i = 0; i < listed.gl_pathc; i++)
        if (listed.gl_pathc > count && strcasecmp(basename(listed.gl_pathv[i]), pci_address) == 0)
            facts->hidden_cards = (int)(listed.gl_pathc - count);
    globfree(&listed);
    facts->cards_in_node = (double)count + facts->hidden_cards;
}

static void describe(sensors *sensors, card_facts *facts) {
    read_text(sensors, "nvmlDeviceGetSerial", facts->serial, sizeof facts->serial);
    read_text(sensors, "nvmlDeviceGetVbiosVersion", facts->firmware, sizeof facts->firmware);
    if (SENSORS_CALL(sensors, "nvmlSystemGetDriverVersion", (char *, unsigned), facts->driver, sizeof facts->driver))
        *facts->driver = '\0';
    int now = 0, pending = 0;
    if (!SENSORS_CALL(sensors, "nvmlDeviceGetEccMode", (void *, int *, int *), sensors->card, &now, &pending))
        APPEND(facts->ecc_mode, now ? "on" : "off");
    facts->power_limit = read_number(sensors, "nvmlDeviceGetEnforcedPowerLimit") / 1000;
    facts->widest_link = read_number(sensors, "nvmlDeviceGetMaxPcieLinkWidth");
    facts->has_events = !SENSORS_CALL(sensors, "nvmlEventSetCreate", (void **), &sensors->events) &&
                        !SENSORS_CALL(sensors, "nvmlDeviceRegisterEvents", (void *, unsigned long long, void *),
                                      sensors->card, EVENT_XID, sensors->events);
}

static assay_status open_card(sensors *sensors, const char *uuid, const char *pci_address, card_facts *facts,
                              assay_error *error) {
    int status = SENSORS_CALL(sensors, "nvmlInit_v2", (void), );
    if (!(sensors->started = !status))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it does not start (error %d)", status);
    // A MIG instance has a UUID of its own, and the address of its card.
    if ((!*uuid || SENSORS_CALL(sensors, "nvmlDeviceGetHandleByUUID", (const char *, void **), uuid, &sensors->card)) &&
        (!*pci_address || SENSORS_CALL(sensors, "nvmlDeviceGetHandleByPciBusId_v2", (const char *, void **),
                                       pci_address, &sensors->card)))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it has no card with this UUID or PCI address");
    describe(sensors, facts);
    read_history(sensors, facts);
    count_cards(sensors, pci_address, facts);
    return ASSAY_OK;
}

// Version 13 deprecates the second function, and those before 12.2 lack the first.
static void read_throttling(const sensors *sensors, double readings[GAUGE_COUNT]) {
    const char *function = "nvmlDeviceGetCurrentClocksEventReasons";
    function = sensors_find(sensors, function) ? function : "nvmlDeviceGetCurrentClocksThrottleReasons";
    unsigned long long reasons = 0;
    int status = SENSORS_CALL(sensors, function, (void *, unsigned long long *), sensors->card, &reasons);
    readings[GAUGE_LOST] = status == ERROR_GPU_IS_LOST;
    if (status)
        return;
    readings[GAUGE_POWER_CAPPED] = (reasons & POWER_CAP) != 0;
    readings[GAUGE_HOT] = (reasons & THERMAL_SLOWDOWN) != 0;
    readings[GAUGE_BRAKED] = (reasons & (HARDWARE_THERMAL_SLOWDOWN | POWER_BRAKE)) != 0;
    readings[GAUGE_SLOWED] = (reasons & (HARDWARE_SLOWDOWN | HARDWARE_THERMAL_SLOWDOWN | POWER_BRAKE)) != 0;
}

static void read_memory(const sensors *sensors, double readings[GAUGE_COUNT]) {
    readings[GAUGE_CORRECTED] = count_errors(sensors, CORRECTED, SINCE_DRIVER_LOADED);
    readings[GAUGE_UNCORRECTED] = count_errors(sensors, UNCORRECTED, SINCE_DRIVER_LOADED);
    unsigned rows[2] = {0}, pending = 0, failed = 0;
    if (!SENSORS_CALL(sensors, "nvmlDeviceGetRemappedRows", (void *, unsigned *, unsigned *, unsigned *, unsigned *),
                      sensors->card, &rows[0], &rows[1], &pending, &failed)) {
        readings[GAUGE_REMAPPED] = rows[0] + rows[1];
        readings[GAUGE_REMAP_PENDING] = pending != 0;
        readings[GAUGE_REMAP_FAILED] = failed != 0;
    }
    // A card that has no such sensor reads 0.
    double degrees = read_field(sensors, FIELD_MEMORY_TEMPERATURE);
    readings[GAUGE_MEMORY_TEMPERATURE] = degrees > 0 ? degrees : NAN;
}

typedef struct link_list {
    unsigned numbers[MOST_LINKS];
    int count;
} link_list;

// A sum that lacked a link would fall, and then seem to rise.
static double sum_field(const sensors *sensors, const link_list *links, unsigned which) {
    field_value fields[MOST_LINKS];
    for (int i = 0; i < links->count; i++)
        fields[i] = (field_value){.field = which, .scope = links->numbers[i]};
    if (SENSORS_CALL(sensors, "nvmlDeviceGetFieldValues", (void *, int, field_value *), sensors->card, links->count,
                     fields))
        return NAN;
    double sum = 0;
    for (const field_value *field = fields; field < fields + links->count; field++)
        sum += field->status ? NAN : (double)(field->type == TYPE_UNSIGNED ? field->value.narrow : field->value.wide);
    return sum;
}

static double sum_counter(const sensors *sensors, const link_list *links, int which) {
    double sum = 0;
    for (int i = 0; i < links->count && !isnan(sum); i++) {
        unsigned long long count = 0;
        int status =
            SENSORS_CALL(sensors, "nvmlDeviceGetNvLinkErrorCounter", (void *, unsigned, int, unsigned long long *),
                         sensors->card, links->numbers[i], which, &count);
        sum += status ? NAN : (double)count;
    }
    return sum;
}

static void read_link_errors(const sensors *sensors, const link_list *links, double readings[GAUGE_COUNT]) {
    double *failures = &readings[GAUGE_GPU_LINK_FAILURES], *replays = &readings[GAUGE_GPU_LINK_REPLAYS];
    if (!isnan(*failures = sum_field(sensors, links, LINK_RECOVERIES)))
        *replays = sum_field(sensors, links, LINK_REPLAYS) + sum_field(sensors, links, LINK_CRC_ERRORS);
    else if (!isnan(*failures = sum_field(sensors, links, LINK_5_RECOVERIES)))
        *replays = sum_field(sensors, links, LINK_5_RECEIVE_ERRORS);
    else if (!isnan(*failures = sum_counter(sensors, links, COUNTER_RECOVERIES)))
        *replays = sum_counter(sensors, links, COUNTER_REPLAYS) + sum_counter(sensors, links, COUNTER_FLIT_CRC) +
                   sum_counter(sensors, links, COUNTER_DATA_CRC);
}

// A board with switches wires every link of its cards. A bridge may leave some out.
static void read_links(const sensors *sensors, double readings[GAUGE_COUNT]) {
    link_list up = {0};
    int inactive = 0, remote = 0;
    for (unsigned link = 0; link < MOST_LINKS; link++) {
        int is_active = 0;
        int status = SENSORS_CALL(sensors, "nvmlDeviceGetNvLinkState", (void *, unsigned, int *), sensors->card, link,
                                  &is_active);
        // Any other error leaves the count open, and must not pass for a link that went down.
        if (status && status != ERROR_INVALID_ARGUMENT && status != ERROR_NOT_SUPPORTED)
            return;
        if (!status && is_active)
            up.numbers[up.count++] = link;
        inactive += !status && !is_active;
    }
    bool has_switches = up.count &&
                        !SENSORS_CALL(sensors, "nvmlDeviceGetNvLinkRemoteDeviceType", (void *, unsigned, int *),
                                      sensors->card, up.numbers[0], &remote) &&
                        remote == REMOTE_SWITCH;
    readings[GAUGE_GPU_LINKS_UP] = up.count;
    readings[GAUGE_GPU_LINKS_DOWN] = has_switches ? inactive : 0;
    if (up.count)
        read_link_errors(sensors, &up, readings);
}

static void read_card(const sensors *sensors, double readings[GAUGE_COUNT]) {
    readings[GAUGE_TEMPERATURE] = read_chosen(sensors, "nvmlDeviceGetTemperature", 0);
    readings[GAUGE_POWER] = read_number(sensors, "nvmlDeviceGetPowerUsage") / 1000;
    readings[GAUGE_CLOCK] = read_chosen(sensors, "nvmlDeviceGetClockInfo", CLOCK_SM);
    readings[GAUGE_MEMORY_CLOCK] = read_chosen(sensors, "nvmlDeviceGetClockInfo", CLOCK_MEMORY);
    readings[GAUGE_REPLAYS] = read_number(sensors, "nvmlDeviceGetPcieReplayCounter");
    readings[GAUGE_LINK_GENERATION] = read_number(sensors, "nvmlDeviceGetCurrPcieLinkGeneration");
    readings[GAUGE_LINK_WIDTH] = read_number(sensors, "nvmlDeviceGetCurrPcieLinkWidth");
    readings[GAUGE_RECOVERY] = read_field(sensors, FIELD_RECOVERY_ACTION);
    read_throttling(sensors, readings);
    read_memory(sensors, readings);
    read_links(sensors, readings);
}

// After NVIDIA's Xid catalogue.
static event_kind kind_of_xid(unsigned long long xid) {
    static const struct {
        event_kind kind;
        unsigned xids[10];
    } catalogue[] = {
        {EVENT_OF_PROGRAM, {13, 31, 43, 45}}, // exceptions, page faults, and the clearing up after them
        {EVENT_OF_SOFTWARE, {119, 120}},
        {EVENT_OF_LINK, {144, 145, 146, 147, 148, 149, 150}},
        {EVENT_NEEDS_RESET, {46, 62, 109, 110, 136, 143, 155, 156, 158}},
        {EVENT_OF_BUS, {74, 79}},
        {EVENT_OF_CARD, {48, 63, 64, 92, 94, 95, 140}}, // ECC errors and remapping
    };
    for (int i = 0; i < ASSAY_COUNT(catalogue); i++)
        for (const unsigned *listed = catalogue[i].xids; *listed; listed++)
            if (*listed == xid)
                return catalogue[i].kind;
    return EVENT_UNEXPLAINED;
}

static bool next_event(const sensors *sensors, card_event *event) {
    event_data data = {0};
    if (SENSORS_CALL(sensors, "nvmlEventSetWait_v2", (void *, event_data *, unsigned), sensors->events, &data, 0) ||
        data.type != EVENT_XID)
        return false;
    *event = (card_event){.kind = kind_of_xid(data.data)};
    APPEND(event->name, "Xid %llu", data.data);
    return true;
}

static void close_card(sensors *sensors) {
    if (sensors->events)
        (void)SENSORS_CALL(sensors, "nvmlEventSetFree", (void *), sensors->events);
    if (sensors->started)
        (void)SENSORS_CALL(sensors, "nvmlShutdown", (void), );
}

const sensor_library nvml_library = {
    "NVML", "cuda", (const char *const[]){"libnvidia-ml.so.1", NULL}, open_card, read_card, next_event, close_card};
