// A card's sensors and counters, read through its vendor's library, which is loaded at run time. Nothing is ever set.
#ifndef QUALIFY_SENSORS_H
#define QUALIFY_SENSORS_H

#include "core/names.h"

typedef enum gauge {
    // These are charted.
    GAUGE_TEMPERATURE,        // C
    GAUGE_MEMORY_TEMPERATURE, // C
    GAUGE_POWER,              // W
    GAUGE_CLOCK,              // MHz
    GAUGE_MEMORY_CLOCK,       // MHz
    // These are 1 while they hold. Throttling may also be the share of the time since the last reading.
    GAUGE_POWER_CAPPED,
    GAUGE_HOT,    // the driver has lowered the clock, to keep to the card's working temperature
    GAUGE_BRAKED, // the hardware has cut the clock, for heat or on the power supply's signal
    GAUGE_SLOWED, // it has cut the clock for any reason, which a mere change of the clock can be
    GAUGE_REMAP_PENDING,
    GAUGE_REMAP_FAILED,
    GAUGE_LOST,
    GAUGE_RECOVERY, // not 0 while the driver asks for a reset or a reboot
    // These count.
    GAUGE_CORRECTED,
    GAUGE_UNCORRECTED,
    GAUGE_REMAPPED, // rows, or retired pages
    GAUGE_REPLAYS,  // on the PCIe link
    // A link saves power when it is idle, so these are read throughout.
    GAUGE_LINK_GENERATION,
    GAUGE_LINK_WIDTH,
    // The links to other cards, NVLink or xGMI. The errors are counts, summed over the links.
    GAUGE_GPU_LINKS_UP,
    GAUGE_GPU_LINKS_DOWN,    // only those that are known to be wired, and so should be up
    GAUGE_GPU_LINK_REPLAYS,  // errors that the link corrected, or cured by sending a packet again
    GAUGE_GPU_LINK_FAILURES, // errors that were not corrected, and times that a link had to be trained again
    GAUGE_COUNT
} gauge;

enum { CHARTED_GAUGES = GAUGE_POWER_CAPPED };

typedef enum event_kind {
    EVENT_OF_PROGRAM, // a kernel's own fault, which says nothing of the card
    EVENT_UNEXPLAINED,
    EVENT_OF_SOFTWARE, // the driver's or the firmware's
    EVENT_OF_LINK,     // it may or may not be fatal
    EVENT_NEEDS_RESET,
    EVENT_OF_BUS,
    EVENT_OF_CARD
} event_kind;

typedef struct card_event {
    event_kind kind;
    char name[32];
} card_event;

// What is unknown is NaN or empty.
typedef struct card_facts {
    char serial[96], firmware[96], driver[96], ecc_mode[8];
    double power_limit, widest_link, cards_in_node;
    double lifetime_uncorrected;
    double sram_is_worn, inforom_is_corrupt; // 1 or 0
    int hidden_cards;                        // those of them that the driver lists and the library does not show
    bool has_events;
} card_facts;

#define NO_CARD_FACTS                                                                                                  \
    ((card_facts){.power_limit = NAN,                                                                                  \
                  .widest_link = NAN,                                                                                  \
                  .cards_in_node = NAN,                                                                                \
                  .lifetime_uncorrected = NAN,                                                                         \
                  .sram_is_worn = NAN,                                                                                 \
                  .inforom_is_corrupt = NAN})

typedef struct sensors {
    void *library;
    bool started;
    // The library's own.
    void *card, *events;
    uint32_t index, version;
} sensors;

typedef struct sensor_library {
    const char *name, *kind;
    const char *const *files; // the first that loads is used
    // Finds the card by its UUID or PCI address, either of which may be empty. `close` follows a failure too.
    assay_status (*open)(sensors *sensors, const char *uuid, const char *pci_address, card_facts *facts,
                         assay_error *error);
    // The readings come as NaN.
    void (*read)(const sensors *sensors, double readings[GAUGE_COUNT]);
    bool (*next_event)(const sensors *sensors, card_event *event);
    void (*close)(sensors *sensors);
} sensor_library;

extern const sensor_library nvml_library, rocm_smi_library;

// Calls a function of the library that has these parameters. Both libraries return 0 for success; a function that this
// version lacks gives -1.
typedef int sensor_function(void);
sensor_function *sensors_find(const sensors *sensors, const char *name);
#define SENSORS_CALL(sensors, name, parameters, ...)                                                                   \
    (sensors_find(sensors, name) ? ((int(*) parameters)(void (*)(void))sensors_find(sensors, name))(__VA_ARGS__) : -1)

// Loads the library for a kind of device, or for a plugin's kind whichever knows the card, and opens the card in it.
assay_status sensors_open(sensors *sensors, const sensor_library **library, const char *kind, const char *uuid,
                          const char *pci_address, card_facts *facts, assay_error *error);

#endif
