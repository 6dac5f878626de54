// What AMD SMI and ROCm SMI have in common. The first grew out of the second, so many calls differ only in their names.
#ifndef QUALIFY_AMD_SENSORS_H
#define QUALIFY_AMD_SENSORS_H

#include "qualify/sensors.h"

extern const sensor_library amd_smi_library;

// From the MI300 on, the firmware counts its cycles, and those in which each limit held the clock down.
typedef struct residencies {
    uint64_t cycles, prochot, power, socket_heat, regulator_heat, memory_heat;
} residencies;

// The fields that are used of the table of metrics, at their places in ROCm 6 and 7. What is unknown has all bits set.
typedef struct amd_metrics {
    char before_average_watts[22];
    uint16_t average_watts;
    char before_throttlers[88];
    uint64_t throttlers; // a bit for each limit that holds, on cards that have no residencies
    uint16_t watts;
    char before_residencies[302];
    residencies residencies;
    char rest[32768];
} amd_metrics;

// What `sensors.card` points at.
typedef struct amd_card {
    void *handle; // AMD SMI's; ROCm SMI goes by `sensors.index`
    uint64_t pci_id;
    bool has_events;
    double power_limit;
    residencies counted, increase; // at the last reading that was new, and since the one before it
} amd_card;

static inline amd_card *amd_card_of(const sensors *sensors) {
    return sensors->card;
}

// Calls whichever library is open. The parameters are those after the card.
#define AMD_UNWRAPPED(...) __VA_ARGS__
#define AMD_CALL(sensors, amd_smi_name, rocm_smi_name, parameters, ...)                                                \
    (amd_card_of(sensors)->handle                                                                                      \
         ? SENSORS_CALL(sensors, amd_smi_name, (void *, AMD_UNWRAPPED parameters), amd_card_of(sensors)->handle,       \
                        __VA_ARGS__)                                                                                   \
         : SENSORS_CALL(sensors, rocm_smi_name, (uint32_t, AMD_UNWRAPPED parameters), (sensors)->index, __VA_ARGS__))

// Each device of the library is offered in turn. Only a card's first partition has its sensors, so that one is kept.
assay_status amd_start(sensors *sensors, assay_error *error);
void amd_offer(sensors *sensors, void *handle, uint32_t index, uint64_t pci_id, const char *pci_address);
// Fails if none was at the address. Otherwise it gives the facts that both libraries have.
assay_status amd_describe(sensors *sensors, card_facts *facts, assay_error *error);

// Reads the temperatures, the counts of errors and the retired pages.
void amd_read_health(const sensors *sensors, double readings[GAUGE_COUNT]);
// The power must have been read. Where the metrics do not say why a clock is low, it stands in for one reason.
void amd_read_throttling(const sensors *sensors, const amd_metrics *metrics, double readings[GAUGE_COUNT]);
double amd_link_generation(double transfers_per_second);

enum { AMD_EVENT_RESET = 3 };

#endif
