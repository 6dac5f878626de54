// The stage `soak`: laps of all the loads, each lap with the next seed, and then pulses between idle and full power.
// Every result is checked on the device, so that it is never idle for long unless it is meant to be.
#include "qualify/burden.h"

#include <unistd.h>

static const double REPORT_SECONDS = 10;
// The pulses come last, when the card is at its hottest.
static const double SHARE_OF_PULSES = 0.1;
// Each second has the next rate, since a supply may ring at one and not at another. A short soak keeps to the first.
static const int PULSES_A_SECOND[] = {50, 10, 2};

typedef struct progress {
    int64_t pulses;
    double reported;
} progress;

// Each report replaces the last, which stands if the soak is cut short.
static void report_progress(const burden *burden, progress *progress) {
    progress->reported = burden->clock;
    REPORT(.name = "duration", .value = burden->clock, .unit = "s");
    REPORT(.name = "seeds", .value = (double)burden->pace.count);
    REPORT(.name = "pulses", .value = (double)progress->pulses,
           .note = phrase_of("between idle and %s", burden->hottest->name.text).text);
    REPORT(.name = "elements checked", .value = burden->elements);
    REPORT(.name = "mismatches", .value = burden->mismatches, .limit = "0",
           .grade = burden->mismatches ? GRADE_FAIL : GRADE_PASS);
    if (burden->stage->emulated)
        return;
    int load = 0;
    double when = 0, kept = pace_kept(&burden->pace, &load, &when);
    REPORT(.name = "speed kept", .value = 100 * kept, .unit = "%",
           .note = isnan(kept)
                       ? "the soak is too short to tell"
                       : phrase_of("the lowest, of %s after %.0f s", burden->loads[load]->name.text, when).text);
    stage_send(json_pack("{s:o}", "series", pace_series(&burden->pace)));
}

static int64_t seed_of_lap(const burden *burden) {
    return (burden->stage->options.seed + burden->pace.count) % SEED_LIMIT;
}

// A simulated device keeps its own time, which may run ahead of the host's.
static void pass_time(burden *burden, double start, double busy) {
    burden->clock += fmax(busy, seconds_now() - start);
}

static assay_status run_lap(burden *burden, assay_error *error) {
    lap lap = {0};
    double start = seconds_now(), busy = 0, seconds = 0;
    for (int i = 0; i < burden->count; i++) {
        TRY(burden_run(burden, burden->loads[i], seed_of_lap(burden), &seconds, error));
        if (i < burden->pace.load_count)
            lap.seconds[i] = seconds;
        busy += seconds;
    }
    pass_time(burden, start, busy);
    lap.ended = burden->clock;
    return pace_add(&burden->pace, &lap, error);
}

// A pulse starts on a tick of the node's clock, so that all its cards rise together, and lasts for half the period.
static assay_status run_pulse(burden *burden, assay_error *error) {
    load *load = burden->hottest;
    double start = seconds_now(), busy = 0;
    bool is_short = SHARE_OF_PULSES * burden->stage->options.duration < ASSAY_COUNT(PULSES_A_SECOND);
    int rate = PULSES_A_SECOND[is_short ? 0 : (int64_t)start % ASSAY_COUNT(PULSES_A_SECOND)];
    double idle = ceil(start * rate) / rate - start;
    load->repeats = (int)fmin(load->most_repeats, ceil(0.5 / rate / load->seconds));
    usleep((useconds_t)(1e6 * idle));
    TRY(burden_run(burden, load, seed_of_lap(burden), &busy, error));
    load->seconds = busy / load->repeats;
    pass_time(burden, start, idle + busy);
    return ASSAY_OK;
}

static bool goes_on(const burden *burden, double until) {
    return burden->clock < until && burden->mismatches < MOST_MISMATCHES;
}

static assay_status run_soak(burden *burden, assay_error *error) {
    double duration = burden->stage->options.duration;
    progress progress = {.reported = -REPORT_SECONDS};
    TRY(burden_gather(burden, error));
    do {
        TRY(run_lap(burden, error));
        if (burden->clock >= progress.reported + REPORT_SECONDS)
            report_progress(burden, &progress);
    } while (goes_on(burden, (1 - SHARE_OF_PULSES) * duration));
    burden->is_pulsing = true;
    for (double until = burden->clock + SHARE_OF_PULSES * duration; goes_on(burden, until); progress.pulses++) {
        TRY(run_pulse(burden, error));
        if (burden->clock >= progress.reported + REPORT_SECONDS)
            report_progress(burden, &progress);
    }
    report_progress(burden, &progress);
    return ASSAY_OK;
}

assay_status soak(stage_context *stage, assay_error *error) {
    burden burden = {.stage = stage};
    assay_status status = run_soak(&burden, error);
    burden_free(&burden);
    return status;
}
