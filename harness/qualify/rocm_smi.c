// AMD's sensors, through ROCm SMI, which AMD SMI has replaced. What is needed of its header is stated here, for
// versions 5 and later.
#include "qualify/amd_sensors.h"

enum { CLOCK_SYSTEM = 0, CLOCK_MEMORY = 4 };

// A table of frequencies, and for a link the lanes of each. Version 6 put a flag before it, and added an entry.
typedef union levels {
    struct {
        uint32_t count, current;
        uint64_t hertz[32];
        uint32_t lanes[32];
    } old;
    struct {
        bool has_deep_sleep;
        uint32_t count, current;
        uint64_t hertz[33];
        uint32_t lanes[33];
    } recent;
} levels;

typedef struct version {
    uint32_t major, minor, patch;
    const char *build;
} version;

// The message has grown between versions, so one event is taken at a time, into ample room.
typedef struct notification {
    uint32_t index;
    int event;
    char message[1024];
} notification;

static double current_hertz(const sensors *sensors, const levels *levels, double *lanes) {
    bool recent = sensors->version >= 6;
    uint32_t current = recent ? levels->recent.current : levels->old.current;
    if (current >= smaller(recent ? levels->recent.count : levels->old.count, recent ? 33 : 32))
        return NAN;
    *lanes = recent ? levels->recent.lanes[current] : levels->old.lanes[current];
    return (double)(recent ? levels->recent.hertz[current] : levels->old.hertz[current]);
}

static double megahertz(const sensors *sensors, int clock) {
    levels table = {0};
    if (SENSORS_CALL(sensors, "rsmi_dev_gpu_clk_freq_get", (uint32_t, int, levels *), sensors->index, clock, &table))
        return NAN;
    return current_hertz(sensors, &table, &(double){0}) / 1e6;
}

static bool read_word(const sensors *sensors, const char *function, uint64_t *word) {
    return !SENSORS_CALL(sensors, function, (uint32_t, uint64_t *), sensors->index, word);
}

static double widest_link(const sensors *sensors) {
    levels table = {0};
    if (SENSORS_CALL(sensors, "rsmi_dev_pci_bandwidth_get", (uint32_t, levels *), sensors->index, &table))
        return NAN;
    bool recent = sensors->version >= 6;
    double widest = NAN;
    for (int64_t i = 0; i < smaller(recent ? table.recent.count : table.old.count, 32); i++)
        widest = fmax(widest, recent ? table.recent.lanes[i] : table.old.lanes[i]);
    return widest;
}

static void describe(sensors *sensors, card_facts *facts) {
    version library = {0};
    (void)SENSORS_CALL(sensors, "rsmi_version_get", (version *), &library);
    sensors->version = library.major;
    if (SENSORS_CALL(sensors, "rsmi_dev_serial_number_get", (uint32_t, char *, uint32_t), sensors->index, facts->serial,
                     sizeof facts->serial - 1))
        *facts->serial = '\0';
    if (SENSORS_CALL(sensors, "rsmi_dev_vbios_version_get", (uint32_t, char *, uint32_t), sensors->index,
                     facts->firmware, sizeof facts->firmware - 1))
        *facts->firmware = '\0';
    if (SENSORS_CALL(sensors, "rsmi_version_str_get", (int, char *, uint32_t), 0, facts->driver,
                     sizeof facts->driver - 1))
        *facts->driver = '\0';
    facts->widest_link = widest_link(sensors);
}

static assay_status open_card(sensors *sensors, const char *uuid, const char *pci_address, card_facts *facts,
                              assay_error *error) {
    (void)uuid;
    uint32_t count = 0;
    int status = SENSORS_CALL(sensors, "rsmi_init", (uint64_t), 0);
    if (!(sensors->started = !status) ||
        (status = SENSORS_CALL(sensors, "rsmi_num_monitor_devices", (uint32_t *), &count)))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it does not start (error %d)", status);
    TRY(amd_start(sensors, error));
    for (uint32_t index = 0; index < count; index++) {
        uint64_t id = 0;
        if (!SENSORS_CALL(sensors, "rsmi_dev_pci_id_get", (uint32_t, uint64_t *), index, &id))
            amd_offer(sensors, NULL, index, id, pci_address);
    }
    TRY(amd_describe(sensors, facts, error));
    facts->cards_in_node = count;
    describe(sensors, facts);
    return ASSAY_OK;
}

static void read_link(const sensors *sensors, double readings[GAUGE_COUNT]) {
    uint64_t replays = 0;
    if (read_word(sensors, "rsmi_dev_pci_replay_counter_get", &replays))
        readings[GAUGE_REPLAYS] = (double)replays;
    levels table = {0};
    if (SENSORS_CALL(sensors, "rsmi_dev_pci_bandwidth_get", (uint32_t, levels *), sensors->index, &table))
        return;
    readings[GAUGE_LINK_GENERATION] = amd_link_generation(current_hertz(sensors, &table, &readings[GAUGE_LINK_WIDTH]));
}

// Some cards give the present power and no average.
static double watts(const sensors *sensors) {
    uint64_t millionths = 0;
    bool is_known = read_word(sensors, "rsmi_dev_current_socket_power_get", &millionths) ||
                    !SENSORS_CALL(sensors, "rsmi_dev_power_ave_get", (uint32_t, uint32_t, uint64_t *), sensors->index,
                                  0, &millionths);
    return is_known ? (double)millionths / 1e6 : NAN;
}

static void read_card(const sensors *sensors, double readings[GAUGE_COUNT]) {
    amd_read_health(sensors, readings);
    readings[GAUGE_POWER] = watts(sensors);
    amd_metrics metrics;
    memset(&metrics, 0xff, sizeof metrics);
    // Before version 7, the table has another layout.
    if (sensors->version >= 7 &&
        SENSORS_CALL(sensors, "rsmi_dev_gpu_metrics_info_get", (uint32_t, void *), sensors->index, &metrics))
        memset(&metrics, 0xff, sizeof metrics);
    amd_read_throttling(sensors, &metrics, readings);
    readings[GAUGE_CLOCK] = megahertz(sensors, CLOCK_SYSTEM);
    readings[GAUGE_MEMORY_CLOCK] = megahertz(sensors, CLOCK_MEMORY);
    read_link(sensors, readings);
}

static bool next_event(const sensors *sensors, card_event *event) {
    notification taken = {0};
    uint32_t count = 1;
    // The status also says whether more are waiting, so the event itself tells whether there was one.
    (void)SENSORS_CALL(sensors, "rsmi_event_notification_get", (int, uint32_t *, notification *), 0, &count, &taken);
    *event = (card_event){EVENT_NEEDS_RESET, "a reset"};
    return taken.event == AMD_EVENT_RESET;
}

static void close_card(sensors *sensors) {
    if (sensors->card && amd_card_of(sensors)->has_events)
        (void)SENSORS_CALL(sensors, "rsmi_event_notification_stop", (uint32_t), sensors->index);
    if (sensors->started)
        (void)SENSORS_CALL(sensors, "rsmi_shut_down", (void), );
    free(sensors->card);
}

static const char *const files[] = {"librocm_smi64.so",
                                    "librocm_smi64.so.1",
                                    "librocm_smi64.so.7",
                                    "librocm_smi64.so.6",
                                    "librocm_smi64.so.5",
                                    "/opt/rocm/lib/librocm_smi64.so",
                                    NULL};

const sensor_library rocm_smi_library = {"ROCm SMI", "hip", files, open_card, read_card, next_event, close_card};
