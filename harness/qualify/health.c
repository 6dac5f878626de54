// Turns a logbook into the stage `telemetry`, and into the series for the charts.
#include "qualify/monitor.h"

// A sound memory has a corrected error now and then, and one with a weak cell has them by the hundred.
static const double CORRECTED_AN_HOUR = 10;
// A sound link sends a packet again now and then. Remapping cures a memory of a few uncorrected errors.
static const double REPLAYS_AN_HOUR = 100, MOST_EARLIER_REPLAYS = 10000, MOST_EARLIER_UNCORRECTED = 100;
// The links between cards carry terabits a second, and send a damaged packet again at little cost.
static const double GPU_LINK_REPLAYS_A_SECOND = 100;
// The percentage of the samples in which a clock may be low for a passing cause.
static const double MOST_THROTTLED = 10;

#define RESET "reset the card, and qualify it again"
#define RESEAT "reseat the card, and check its riser and cables"
#define RELINK "reset the card and qualify it again; if the link stays bad, reseat the card and its bridge or board"
#define COOL "check the card's cooling and power supply"

static const struct {
    const char *name, *unit;
} charted[CHARTED_GAUGES] = {
    {"temperature", "C"}, {"memory temperature", "C"}, {"power", "W"}, {"clock", "MHz"}, {"memory clock", "MHz"}};

static void add_reading(json_t *stage, row row) {
    if (row.text ? *row.text : !isnan(row.value))
        stage_add_finding(stage, &row);
    else
        STAGE_ADD(stage, .name = row.name, .value = NAN, .unit = row.unit, .limit = row.limit, .grade = GRADE_UNKNOWN,
                  .note = "it cannot be read");
}

// The row comes with the grade that it has above the limit. A NaN limit is none.
static void add_limited(json_t *stage, row row, double limit) {
    phrase most = phrase_of(limit > 0 ? "at most %.0f" : "%.0f", limit);
    row.limit = isnan(limit) ? NULL : most.text;
    row.grade = isnan(limit) ? GRADE_INFO : row.value > limit ? row.grade : GRADE_PASS;
    add_reading(stage, row);
}

static void add_counter(json_t *stage, const logbook *logbook, row row, gauge gauge, double limit) {
    phrase note = phrase_of("new in this run; there were %.0f before it", logbook->first[gauge]);
    // A count that could not be read at the end may have risen unseen.
    bool is_known = logbook->is_current[gauge] || logbook->rise[gauge] > limit;
    row.value = is_known ? logbook->rise[gauge] : NAN;
    row.note = note.text;
    row.grade = GRADE_FAIL;
    add_limited(stage, row, limit);
}

static void add_throttling(json_t *stage, const logbook *logbook, row row, gauge gauge, double limit) {
    row.value = 100 * logbook->total[gauge] / (double)logbook->samples;
    row.unit = "%";
    row.action = COOL;
    // One sample of a short run is no share.
    row.grade = limit > 0 && logbook->total[gauge] == 1 ? GRADE_PASS : GRADE_SLOW;
    add_limited(stage, row, limit);
}

static double unless_ruled(const policy *policy, const char *key, double limit) {
    return policy_has(policy, key) ? NAN : limit;
}

static void add_clocks(json_t *stage, const logbook *logbook, const policy *policy) {
    add_throttling(stage, logbook, (row){"power capping", .note = "of the samples; normal under load"},
                   GAUGE_POWER_CAPPED, NAN);
    add_throttling(stage, logbook, (row){"thermal throttling", .note = "of the samples"}, GAUGE_HOT,
                   unless_ruled(policy, "thermal throttling", MOST_THROTTLED));
    add_throttling(stage, logbook,
                   (row){"hardware slowdown",
                         .note = "of the samples; the card's protection against heat or a failing power supply"},
                   GAUGE_SLOWED, logbook->total[GAUGE_BRAKED] > 0 ? 0 : MOST_THROTTLED);
}

// The row comes with the text and the grade that it has if the flag is set.
static void add_flag(json_t *stage, row row, double flag, const char *otherwise) {
    add_reading(stage,
                flag > 0 ? row : (struct row){row.name, .text = isnan(flag) ? "" : otherwise, .grade = GRADE_PASS});
}

static void add_memory(json_t *stage, const logbook *logbook, const policy *policy, double hours) {
    const card_facts *facts = &logbook->facts;
    add_counter(stage, logbook, (row){.name = "uncorrected errors"}, GAUGE_UNCORRECTED, 0);
    add_limited(stage,
                (row){"earlier uncorrected errors",
                      fmax(facts->lifetime_uncorrected, logbook->first[GAUGE_UNCORRECTED]),
                      .note = isnan(facts->lifetime_uncorrected) ? "since the driver was loaded" : "in the card's life",
                      .grade = GRADE_UNKNOWN, .action = "ask the vendor to diagnose the card"},
                unless_ruled(policy, "earlier uncorrected errors", MOST_EARLIER_UNCORRECTED));
    add_counter(stage, logbook, (row){.name = "corrected errors"}, GAUGE_CORRECTED, CORRECTED_AN_HOUR * hours);
    add_counter(stage, logbook, (row){.name = "remapped rows"}, GAUGE_REMAPPED, 0);
    row failed = {"remapping", .text = "failed", .note = "a bad row could not be replaced", .grade = GRADE_FAIL};
    row pending = {"remapping", .text = "pending", .note = "a bad row waits to be replaced", .grade = GRADE_UNKNOWN,
                   .action = RESET};
    bool has_failed = logbook->highest[GAUGE_REMAP_FAILED] > 0;
    add_flag(stage, has_failed ? failed : pending, has_failed ? 1 : logbook->highest[GAUGE_REMAP_PENDING], "settled");
    add_flag(stage,
             (row){"sram threshold", .text = "exceeded", .note = "its caches and registers have had too many errors",
                   .grade = GRADE_FAIL},
             facts->sram_is_worn, "not exceeded");
    add_flag(stage,
             (row){"inforom", .text = "corrupt", .note = "its record of errors and remapped rows cannot be trusted",
                   .grade = GRADE_FAIL},
             facts->inforom_is_corrupt, "valid");
}

static void add_link(json_t *stage, const logbook *logbook, const policy *policy, double hours) {
    double width = logbook->highest[GAUGE_LINK_WIDTH];
    double widest = unless_ruled(policy, "link width", logbook->facts.widest_link);
    phrase limit = phrase_of("%.0f, as the card and its slot can do", widest);
    add_reading(stage, (row){"link width", width, .limit = isnan(widest) ? NULL : limit.text, .action = RESEAT,
                             .grade = isnan(widest)    ? GRADE_INFO
                                      : width < widest ? GRADE_FAIL
                                                       : GRADE_PASS});
    add_counter(stage, logbook, (row){"link replays", .action = RESEAT}, GAUGE_REPLAYS,
                unless_ruled(policy, "link replays", REPLAYS_AN_HOUR * hours));
    add_limited(stage,
                (row){"earlier link replays", logbook->first[GAUGE_REPLAYS], .grade = GRADE_UNKNOWN, .action = RESEAT},
                unless_ruled(policy, "link replays", MOST_EARLIER_REPLAYS));
}

// A link that is not up is no fault in itself: a card may have no bridge, or be alone in a virtual machine.
static void add_gpu_links(json_t *stage, const logbook *logbook, const policy *policy) {
    double most = logbook->highest[GAUGE_GPU_LINKS_UP], fewest = logbook->lowest[GAUGE_GPU_LINKS_UP];
    double down = policy_has(policy, "gpu links") ? 0 : logbook->highest[GAUGE_GPU_LINKS_DOWN];
    bool has_lost =
        logbook->rise[GAUGE_GPU_LINKS_UP] > logbook->last[GAUGE_GPU_LINKS_UP] - logbook->first[GAUGE_GPU_LINKS_UP];
    phrase limit = phrase_of("%.0f", has_lost ? most : fewest + down);
    row links = {"gpu links", fewest, .note = "NVLink or xGMI links that are up", .action = RELINK};
    if (has_lost || down > 0) {
        links.grade = GRADE_FAIL;
        links.limit = limit.text;
        links.note = has_lost ? "a link went down during the run" : "the others are wired, but down";
    }
    add_reading(stage, links);
    if (most == 0)
        return;
    add_counter(stage, logbook, (row){"gpu link failures", .action = RELINK}, GAUGE_GPU_LINK_FAILURES, 0);
    add_counter(stage, logbook, (row){"gpu link replays", .action = RELINK}, GAUGE_GPU_LINK_REPLAYS,
                unless_ruled(policy, "gpu link replays", GPU_LINK_REPLAYS_A_SECOND * (1 + floor(logbook->seconds))));
}

static void add_events(json_t *stage, const logbook *logbook) {
    static const row kinds[] = {
        [EVENT_OF_PROGRAM] = {.grade = GRADE_PASS},
        [EVENT_UNEXPLAINED] = {.grade = GRADE_UNKNOWN,
                               .note = "assay cannot tell whether the card is at fault",
                               .action = "look the event up in the kernel's log"},
        [EVENT_OF_SOFTWARE] = {.grade = GRADE_UNKNOWN,
                               .note = "it points at software: the driver or the card's firmware",
                               .action = RESET},
        [EVENT_OF_LINK] = {.grade = GRADE_UNKNOWN,
                           .note = "an error of NVLink, which may or may not be fatal",
                           .action = "see in the kernel's log whether it was fatal; if so, reset the card"},
        [EVENT_NEEDS_RESET] = {.grade = GRADE_FAIL,
                               .note = "the card has stopped working as it should",
                               .action = RESET},
        [EVENT_OF_BUS] = {.grade = GRADE_FAIL,
                          .note = "the driver reports a fault of the bus or a link",
                          .action = RESEAT},
        [EVENT_OF_CARD] = {.grade = GRADE_FAIL, .note = "the driver reports a fault of the card"}};
    phrase names = phrase_of(logbook->facts.has_events && !logbook->event_count ? "none" : "%s", "");
    event_kind worst = EVENT_OF_PROGRAM;
    for (const card_event *event = logbook->events; event < logbook->events + logbook->event_count; event++) {
        APPEND(names.text, "%s%s%s", *names.text ? ", " : "", event->name,
               event->kind == EVENT_OF_PROGRAM ? " (a program's)" : "");
        worst = event->kind > worst ? event->kind : worst;
    }
    row events = kinds[worst];
    events.name = "events";
    events.text = names.text;
    add_reading(stage, events);

    // NVML's numbers for a reset, and for a drain of the links before it.
    double recovery = logbook->highest[GAUGE_RECOVERY];
    bool needs_reset = recovery == 1 || recovery == 3 || recovery == 4;
    add_flag(stage,
             (row){"recovery action", .text = needs_reset ? "a reset" : "a reboot", .note = "the driver asks for it",
                   .grade = GRADE_UNKNOWN, .action = needs_reset ? RESET : "reboot the node, and qualify it again"},
             recovery, "none");
}

static bool has_any_reading(const logbook *logbook) {
    bool has = false;
    for (gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
        has |= gauge != GAUGE_LOST && gauge < GAUGE_GPU_LINKS_UP && !isnan(logbook->first[gauge]);
    return has;
}

json_t *judge_health(const logbook *logbook, const policy *policy) {
    json_t *stage = stage_new("telemetry");
    if (logbook->highest[GAUGE_LOST] > 0)
        stage_add_finding(stage,
                          &(row){"the card", .text = "fallen off the bus", .grade = GRADE_ERROR, .action = RESEAT});
    if (logbook->hangs)
        stage_lower(stage, GRADE_UNKNOWN, "the library that reads the sensors has stopped answering");
    if (!logbook->source) {
        json_object_set_new(stage, "required", json_boolean(logbook->hangs || logbook->is_owed));
        stage_lower(stage, GRADE_SKIP, logbook->problem.text);
        return stage;
    }
    if (logbook->is_owed && !has_any_reading(logbook))
        stage_lower(stage, GRADE_UNKNOWN, phrase_of("%s gives no reading of the card", logbook->source).text);
    json_object_set_new(stage, "seconds", json_real(logbook->seconds));
    for (int gauge = 0; gauge < CHARTED_GAUGES; gauge++)
        add_reading(stage, (row){.name = charted[gauge].name,
                                 .value = logbook->highest[gauge],
                                 .unit = charted[gauge].unit,
                                 .note = "the highest"});
    double hours_begun = 1 + floor(logbook->seconds / 3600);
    add_clocks(stage, logbook, policy);
    add_memory(stage, logbook, policy, hours_begun);
    add_link(stage, logbook, policy, hours_begun);
    add_gpu_links(stage, logbook, policy);
    add_events(stage, logbook);
    return stage;
}

static void append_number(json_t *list, double number) {
    json_array_append_new(list, isfinite(number) ? json_real(round(100 * number) / 100) : json_null());
}

json_t *describe_telemetry(const logbook *logbook) {
    json_t *seconds = json_array(), *series = json_array();
    for (int i = 0; i < logbook->kept_count; i++)
        append_number(seconds, logbook->kept[i].seconds);
    for (int gauge = 0; gauge < CHARTED_GAUGES; gauge++) {
        if (isnan(logbook->first[gauge]))
            continue;
        json_t *values = json_array();
        for (int i = 0; i < logbook->kept_count; i++)
            append_number(values, logbook->kept[i].readings[gauge]);
        json_array_append_new(series, json_pack("{s:s,s:s,s:o}", "name", charted[gauge].name, "unit",
                                                charted[gauge].unit, "values", values));
    }
    return json_pack("{s:s?,s:o*,s:o,s:o}", "source", logbook->source, "problem",
                     logbook->source ? NULL : text_to_json(logbook->problem.text), "seconds", seconds, "series",
                     series);
}
