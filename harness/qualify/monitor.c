// Reads a card's sensors throughout a run.
#include "qualify/monitor.h"

#include "device/device.h"
#include "worker/session.h"
#include <pthread.h>

static const double SAMPLE_SECONDS = 0.5;

struct monitor {
    phrase kind, uuid, pci_address;
    double start, patience;
    pthread_t thread;
    bool has_thread;
    // The lock is for what follows, and is never held in a call of the library.
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t asked, answered; // requests for a fresh sample
    bool stops, ended;
    logbook logbook;
};

static bool wait_until(monitor *monitor, double deadline) {
    struct timespec until = {(time_t)deadline, (long)(1e9 * (deadline - floor(deadline)))};
    // NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions,cert-con36-c,cert-con54-cpp): the callers loop
    return pthread_cond_timedwait(&monitor->changed, &monitor->lock, &until) == 0;
}

static void keep_sample(logbook *logbook, const double *readings) {
    if (logbook->samples % logbook->stride)
        return;
    if (logbook->kept_count == MOST_KEPT_SAMPLES) {
        logbook->kept_count /= 2;
        logbook->stride *= 2;
        for (int i = 0; i < logbook->kept_count; i++)
            logbook->kept[i] = logbook->kept[2 * i];
    }
    logbook->kept[logbook->kept_count].seconds = logbook->seconds;
    memcpy(logbook->kept[logbook->kept_count++].readings, readings, sizeof logbook->kept->readings);
}

static void log_sample(logbook *logbook, const double *readings, double seconds) {
    logbook->seconds = seconds;
    for (gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        if (!(logbook->is_current[gauge] = !isnan(readings[gauge])))
            continue;
        bool is_first = isnan(logbook->first[gauge]);
        logbook->first[gauge] = is_first ? readings[gauge] : logbook->first[gauge];
        logbook->total[gauge] = (is_first ? 0 : logbook->total[gauge]) + readings[gauge];
        logbook->rise[gauge] = is_first ? 0 : logbook->rise[gauge] + fmax(0, readings[gauge] - logbook->last[gauge]);
        logbook->lowest[gauge] = fmin(logbook->lowest[gauge], readings[gauge]);
        logbook->highest[gauge] = fmax(logbook->highest[gauge], readings[gauge]);
        logbook->last[gauge] = readings[gauge];
    }
    if (readings[GAUGE_POWER_CAPPED] > 0)
        logbook->capped_at = seconds;
    keep_sample(logbook, readings);
    logbook->samples++;
}

// A full list still takes a graver event.
static void log_event(logbook *logbook, const card_event *event) {
    for (int i = 0; i < logbook->event_count; i++)
        if (strcmp(logbook->events[i].name, event->name) == 0)
            return;
    if (logbook->event_count < MOST_EVENTS)
        logbook->events[logbook->event_count++] = *event;
    else if (event->kind > logbook->events[MOST_EVENTS - 1].kind)
        logbook->events[MOST_EVENTS - 1] = *event;
}

// Returns whether to go on.
static bool take_sample(monitor *monitor, const sensor_library *library, const sensors *sensors, bool has_events) {
    pthread_mutex_lock(&monitor->lock);
    int64_t asked = monitor->asked;
    pthread_mutex_unlock(&monitor->lock);
    double readings[GAUGE_COUNT];
    for (gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
        readings[gauge] = NAN;
    library->read(sensors, readings);
    card_event events[256];
    int count = 0;
    while (has_events && count < ASSAY_COUNT(events) && library->next_event(sensors, &events[count]))
        count++;
    double now = seconds_now();

    pthread_mutex_lock(&monitor->lock);
    log_sample(&monitor->logbook, readings, now - monitor->start);
    for (int i = 0; i < count; i++)
        log_event(&monitor->logbook, &events[i]);
    monitor->answered = asked;
    pthread_cond_broadcast(&monitor->changed);
    while (!monitor->stops && monitor->asked == asked && wait_until(monitor, now + SAMPLE_SECONDS))
        continue;
    bool goes_on = !monitor->stops;
    pthread_mutex_unlock(&monitor->lock);
    return goes_on;
}

static void *watch(void *context) {
    monitor *monitor = context;
    sensors sensors;
    const sensor_library *library = NULL;
    card_facts facts = NO_CARD_FACTS;
    assay_error error = NO_ERROR;
    sensors_open(&sensors, &library, monitor->kind.text, monitor->uuid.text, monitor->pci_address.text, &facts, &error);
    pthread_mutex_lock(&monitor->lock);
    monitor->logbook.facts = facts;
    monitor->logbook.source = library ? library->name : NULL;
    monitor->logbook.problem = phrase_of("%s", library ? "" : error.detail);
    pthread_mutex_unlock(&monitor->lock);
    while (library && take_sample(monitor, library, &sensors, facts.has_events))
        continue;
    if (library)
        library->close(&sensors);
    pthread_mutex_lock(&monitor->lock);
    monitor->ended = true;
    pthread_cond_broadcast(&monitor->changed);
    pthread_mutex_unlock(&monitor->lock);
    return NULL;
}

monitor *monitor_new(void) {
    monitor *monitor = calloc(1, sizeof *monitor);
    if (!monitor)
        return NULL;
    logbook *logbook = &monitor->logbook;
    logbook->stride = 1;
    logbook->capped_at = NAN;
    logbook->facts = NO_CARD_FACTS;
    for (gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
        logbook->first[gauge] = logbook->last[gauge] = logbook->lowest[gauge] = logbook->highest[gauge] =
            logbook->total[gauge] = logbook->rise[gauge] = NAN;

    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&monitor->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&monitor->lock, NULL);
    return monitor;
}

void monitor_start(monitor *monitor, const json_t *device, double start, double patience) {
    const char *name = text_at(device, "device");
    monitor->kind = phrase_of("%.*s", (int)strcspn(name, ":"), name);
    monitor->uuid = phrase_of("%s", text_at(device, "uuid"));
    monitor->pci_address = phrase_of("%s", text_at(device, "pci_address"));
    monitor->start = start;
    monitor->patience = patience;
    bool is_card = *monitor->uuid.text || *monitor->pci_address.text;
    // NVIDIA's and AMD's UUIDs start so, also for a plugin's kind of device.
    monitor->logbook.is_owed = is_gpu_kind(monitor->kind.text) || strncmp(monitor->uuid.text, "GPU-", 4) == 0;
    monitor->logbook.problem = phrase_of(!device    ? "the device cannot be used"
                                         : !is_card ? "the device is no card: it has no UUID or PCI address"
                                                    : "the sensors have not been read");
    monitor->has_thread = is_card && pthread_create(&monitor->thread, NULL, watch, monitor) == 0;
}

// With the lock held. A library that has hung once is not waited for again.
static void await(monitor *monitor, int64_t answer) {
    double deadline = seconds_now() + monitor->patience * (monitor->logbook.samples ? 1 : SETUP_TIMEOUTS);
    pthread_cond_broadcast(&monitor->changed);
    while (monitor->has_thread && !monitor->ended && !monitor->logbook.hangs && monitor->answered < answer)
        monitor->logbook.hangs = !wait_until(monitor, deadline);
}

void monitor_read(monitor *monitor, logbook *logbook) {
    pthread_mutex_lock(&monitor->lock);
    await(monitor, ++monitor->asked);
    *logbook = monitor->logbook;
    pthread_mutex_unlock(&monitor->lock);
}

void monitor_stop(monitor *monitor) {
    pthread_mutex_lock(&monitor->lock);
    monitor->stops = true;
    await(monitor, INT64_MAX);
    bool stuck = monitor->has_thread && !monitor->ended;
    pthread_mutex_unlock(&monitor->lock);
    // A thread that is stuck keeps the monitor.
    if (monitor->has_thread)
        stuck ? pthread_detach(monitor->thread) : pthread_join(monitor->thread, NULL);
    if (!stuck)
        free(monitor);
}
