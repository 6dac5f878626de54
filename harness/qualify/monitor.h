// Reads a card's sensors throughout a run. A thread of its own makes every call of the library, since with a card in
// trouble one may never return.
#ifndef QUALIFY_MONITOR_H
#define QUALIFY_MONITOR_H

#include "qualify/policy.h"
#include "qualify/rows.h"
#include "qualify/sensors.h"

enum { MOST_KEPT_SAMPLES = 512, MOST_EVENTS = 16 };

// All that has been read so far. What never could be is NaN.
typedef struct logbook {
    const char *source; // NULL where there is none, and then `problem` says why
    phrase problem;
    bool hangs;   // the library does
    bool is_owed; // the card is of a kind that has sensors
    card_facts facts;
    int64_t samples;
    double first[GAUGE_COUNT], last[GAUGE_COUNT], lowest[GAUGE_COUNT], highest[GAUGE_COUNT], total[GAUGE_COUNT];
    bool is_current[GAUGE_COUNT]; // the last sample had it
    double rise[GAUGE_COUNT];     // the sum of the steps up, which a counter that is reset cannot hide
    double capped_at, seconds;    // since the start: when the power limit last held the clock down, and the last sample
    card_event events[MOST_EVENTS]; // one of each name
    int event_count;
    // Every `stride`th sample.
    struct {
        double seconds, readings[CHARTED_GAUGES];
    } kept[MOST_KEPT_SAMPLES];
    int kept_count;
    int64_t stride;
} logbook;

typedef struct monitor monitor;

// NULL when out of memory. monitor_stop frees it, whether or not it was started.
monitor *monitor_new(void);
// `device` is as in the environment, or NULL. Times count from `start`.
void monitor_start(monitor *monitor, const json_t *device, double start, double patience);
// Waits, for `patience` seconds at most, for a fresh sample, and copies the logbook.
void monitor_read(monitor *monitor, logbook *logbook);
void monitor_stop(monitor *monitor);

// The rest is in health.c.
// The stage `telemetry`. A policy's own rule on a row takes the place of some of its limits.
json_t *judge_health(const logbook *logbook, const policy *policy);
// The top-level `telemetry`, but for its spans.
json_t *describe_telemetry(const logbook *logbook);

#endif
