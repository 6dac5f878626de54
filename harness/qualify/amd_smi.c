// AMD's sensors, through AMD SMI. Its structs change between versions, so each call gets ample room, and only the
// fields named here are read. Its versions are 24 in ROCm 6.2 and 6.3, 25 in 6.4, and 26 in 7.
#include "qualify/amd_sensors.h"

enum { INIT_GPUS = 2, MOST_HANDLES = 256, CLOCK_GRAPHICS = 0, CLOCK_MEMORY = 4 };
enum { LINK_DOWN, LINK_UP, MOST_LINKS = 8 };
// From this version on, the table of metrics has another layout.
enum { WIDENED_METRICS = 27 };

typedef union answer {
    char text[16384];
    uint32_t version[2], megahertz;
    struct {
        uint64_t either;
        uint32_t now, average;
    } watts;
    struct {
        uint64_t timestamps[2];
        residencies residencies;
    } violations;
    struct {
        uint16_t most_lanes;
        char before_lanes[94];
        uint16_t lanes;
        uint32_t megatransfers;
        uint64_t bandwidth, replays;
    } pcie;
    struct {
        uint32_t count, status[MOST_LINKS];
    } xgmi;
    struct {
        void *handle;
        int kind;
    } event;
} answer;

static bool ask(const sensors *sensors, const char *function, answer *answer) {
    memset(answer, 0, sizeof *answer);
    return !SENSORS_CALL(sensors, function, (void *, void *), amd_card_of(sensors)->handle, answer);
}

// A field that the card lacks has all bits set, and under a hypervisor it may be 0.
static double measured(uint64_t value, uint64_t unknown) {
    return value == unknown || value == 0 ? NAN : (double)value;
}

static void read_text(const sensors *sensors, const char *function, int offset, char *text, size_t capacity) {
    answer answer;
    if (ask(sensors, function, &answer) && strcmp(answer.text + offset, "N/A") != 0)
        snprintf(text, capacity, "%.*s", (int)capacity - 1, answer.text + offset);
}

static void describe(const sensors *sensors, card_facts *facts) {
    int part_number = sensors->version == 24 ? 96 : sensors->version == 25 ? 288 : 512;
    read_text(sensors, "amdsmi_get_gpu_board_info", 256, facts->serial, sizeof facts->serial);
    read_text(sensors, "amdsmi_get_gpu_vbios_info", part_number, facts->firmware, sizeof facts->firmware);
    read_text(sensors, "amdsmi_get_gpu_driver_info", 0, facts->driver, sizeof facts->driver);
    answer answer;
    if (ask(sensors, "amdsmi_get_pcie_info", &answer))
        facts->widest_link = measured(answer.pcie.most_lanes, UINT16_MAX);
}

// A socket is a card, and its processors are its partitions. Returns their number.
static int offer_processors(sensors *sensors, const char *pci_address) {
    void *sockets[MOST_HANDLES], *processors[MOST_HANDLES];
    uint32_t socket_count = MOST_HANDLES;
    int total = 0;
    if (SENSORS_CALL(sensors, "amdsmi_get_socket_handles", (uint32_t *, void **), &socket_count, sockets))
        return 0;
    for (int64_t socket = 0; socket < smaller(socket_count, MOST_HANDLES); socket++) {
        uint32_t count = MOST_HANDLES;
        if (SENSORS_CALL(sensors, "amdsmi_get_processor_handles", (void *, uint32_t *, void **), sockets[socket],
                         &count, processors))
            continue;
        for (int64_t i = 0; i < smaller(count, MOST_HANDLES); i++, total++) {
            uint64_t id = 0;
            if (!SENSORS_CALL(sensors, "amdsmi_get_gpu_bdf_id", (void *, uint64_t *), processors[i], &id))
                amd_offer(sensors, processors[i], 0, id, pci_address);
        }
    }
    return total;
}

static assay_status open_card(sensors *sensors, const char *uuid, const char *pci_address, card_facts *facts,
                              assay_error *error) {
    (void)uuid;
    int status = SENSORS_CALL(sensors, "amdsmi_init", (uint64_t), INIT_GPUS);
    if (!(sensors->started = !status))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it does not start (error %d)", status);
    answer answer = {0};
    (void)SENSORS_CALL(sensors, "amdsmi_get_lib_version", (void *), &answer);
    sensors->version = answer.version[0];
    if (sensors->version < 24 || (sensors->version == 24 && answer.version[1] < 6))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it is older than that of ROCm 6.2");
    TRY(amd_start(sensors, error));
    int count = offer_processors(sensors, pci_address);
    TRY(amd_describe(sensors, facts, error));
    facts->cards_in_node = count;
    describe(sensors, facts);
    return ASSAY_OK;
}

static double megahertz(const sensors *sensors, int clock) {
    answer answer = {0};
    return SENSORS_CALL(sensors, "amdsmi_get_clock_info", (void *, int, void *), amd_card_of(sensors)->handle, clock,
                        &answer)
               ? NAN
               : measured(answer.megahertz, UINT32_MAX);
}

// The two calls that stand in for the table have changed too often before version 26 to be used there.
static void read_metrics(const sensors *sensors, amd_metrics *metrics) {
    memset(metrics, 0xff, sizeof *metrics);
    if (sensors->version < WIDENED_METRICS) {
        if (SENSORS_CALL(sensors, "amdsmi_get_gpu_metrics_info", (void *, void *), amd_card_of(sensors)->handle,
                         metrics))
            memset(metrics, 0xff, sizeof *metrics);
        return;
    }
    answer answer;
    if (ask(sensors, "amdsmi_get_power_info", &answer)) {
        metrics->watts = (uint16_t)answer.watts.now;
        metrics->average_watts = (uint16_t)answer.watts.average;
    }
    if (ask(sensors, "amdsmi_get_violation_status", &answer))
        metrics->residencies = answer.violations.residencies;
}

static void read_pcie(const sensors *sensors, double readings[GAUGE_COUNT]) {
    answer answer;
    if (!ask(sensors, "amdsmi_get_pcie_info", &answer))
        return;
    readings[GAUGE_LINK_WIDTH] = measured(answer.pcie.lanes, UINT16_MAX);
    readings[GAUGE_LINK_GENERATION] = amd_link_generation(1e6 * measured(answer.pcie.megatransfers, UINT32_MAX));
    if (answer.pcie.replays != UINT64_MAX)
        readings[GAUGE_REPLAYS] = (double)answer.pcie.replays;
}

// A link that leads nowhere is disabled, not down. A virtual machine may show all as down, which says nothing.
static void read_xgmi(const sensors *sensors, double readings[GAUGE_COUNT]) {
    answer answer;
    if (!ask(sensors, "amdsmi_get_gpu_xgmi_link_status", &answer))
        return;
    int up = 0, down = 0;
    for (int64_t link = 0; link < smaller(answer.xgmi.count, MOST_LINKS); link++) {
        up += answer.xgmi.status[link] == LINK_UP;
        down += answer.xgmi.status[link] == LINK_DOWN;
    }
    if (!up)
        return;
    readings[GAUGE_GPU_LINKS_UP] = up;
    readings[GAUGE_GPU_LINKS_DOWN] = down;
}

static void read_card(const sensors *sensors, double readings[GAUGE_COUNT]) {
    amd_read_health(sensors, readings);
    amd_metrics metrics;
    read_metrics(sensors, &metrics);
    readings[GAUGE_POWER] = measured(metrics.watts == UINT16_MAX ? metrics.average_watts : metrics.watts, UINT16_MAX);
    amd_read_throttling(sensors, &metrics, readings);
    readings[GAUGE_CLOCK] = megahertz(sensors, CLOCK_GRAPHICS);
    readings[GAUGE_MEMORY_CLOCK] = megahertz(sensors, CLOCK_MEMORY);
    read_pcie(sensors, readings);
    read_xgmi(sensors, readings);
}

static bool next_event(const sensors *sensors, card_event *event) {
    answer answer = {0};
    uint32_t count = 1;
    (void)SENSORS_CALL(sensors, "amdsmi_get_gpu_event_notification", (int, uint32_t *, void *), 0, &count, &answer);
    *event = (card_event){EVENT_NEEDS_RESET, "a reset"};
    return answer.event.kind == AMD_EVENT_RESET;
}

static void close_card(sensors *sensors) {
    const amd_card *card = amd_card_of(sensors);
    if (card && card->has_events)
        (void)SENSORS_CALL(sensors, "amdsmi_stop_gpu_event_notification", (void *), card->handle);
    if (sensors->started)
        (void)SENSORS_CALL(sensors, "amdsmi_shut_down", (void), );
    free(sensors->card);
}

static const char *const files[] = {"libamd_smi.so",
                                    "libamd_smi.so.27",
                                    "libamd_smi.so.26",
                                    "libamd_smi.so.25",
                                    "libamd_smi.so.24",
                                    "/opt/rocm/lib/libamd_smi.so",
                                    NULL};

const sensor_library amd_smi_library = {"AMD SMI", "hip", files, open_card, read_card, next_event, close_card};
