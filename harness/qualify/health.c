// Turns a logbook into the stage `telemetry`, and into the series for the charts.
#include "qualify/monitor.h"

// A sound memory has a corrected error now and then, and one with a weak cell has them by the hundred.
static const double CORRECTED_AN_HOUR = 10;

static const struct {
    const char *name, *unit;
} charted[CHARTED_GAUGES] = {
    {"temperature", "C"}, {"memory temperature", "C"}, {"power", "W"}, {"clock", "MHz"}, {"memory clock", "MHz"}};

static void add_reading(json_t *stage, row row) {
    if (row.text ? !*row.text : isnan(row.value)) {
        row.grade = GRADE_UNKNOWN;
        row.note = "it cannot be read";
    }
    stage_put(stage, row_to_json(&row));
}

// A NaN limit is none.
static void add_counter(json_t *stage, const logbook *logbook, const char *name, gauge gauge, double limit) {
    phrase note = phrase_of("new in this run; there were %.0f before it", logbook->first[gauge]);
    phrase most = phrase_of(limit > 0 ? "at most %.0f" : "%.0f", limit);
    // A count that could not be read at the end may have risen unseen.
    bool is_known = logbook->is_current[gauge] || logbook->rise[gauge] > limit;
    add_reading(stage, (row){.name = name,
                             .value = is_known ? logbook->rise[gauge] : NAN,
                             .limit = isnan(limit) ? NULL : most.text,
                             .note = note.text,
                             .grade = isnan(limit)                   ? GRADE_INFO
                                      : logbook->rise[gauge] > limit ? GRADE_FAIL
                                                                     : GRADE_PASS});
}

static void add_throttling(json_t *stage, const logbook *logbook, const char *name, gauge gauge, const char *note) {
    bool is_gated = gauge == GAUGE_BRAKED;
    add_reading(stage, (row){.name = name,
                             .value = 100 * logbook->total[gauge] / (double)logbook->samples,
                             .unit = "%",
                             .limit = is_gated ? "0" : NULL,
                             .note = note,
                             .grade = !is_gated                   ? GRADE_INFO
                                      : logbook->total[gauge] > 0 ? GRADE_SLOW
                                                                  : GRADE_PASS});
}

static void add_remapping(json_t *stage, const logbook *logbook) {
    row row = {
        .name = "remapping", .text = isnan(logbook->last[GAUGE_REMAP_FAILED]) ? "" : "settled", .grade = GRADE_PASS};
    if (logbook->highest[GAUGE_REMAP_FAILED] > 0) {
        row = (struct row){row.name, .text = "failed", .note = "a bad row could not be replaced", .grade = GRADE_FAIL};
    } else if (logbook->highest[GAUGE_REMAP_PENDING] > 0) {
        row = (struct row){row.name, .text = "pending", .note = "reset the card, and qualify it again",
                           .grade = GRADE_UNKNOWN};
        stage_lower(stage, GRADE_UNKNOWN, "a bad row waits to be replaced: reset the card, and qualify it again");
    }
    add_reading(stage, row);
}

static void add_events(json_t *stage, const logbook *logbook) {
    static const struct {
        grade grade;
        const char *note;
    } kinds[] = {[EVENT_OF_PROGRAM] = {GRADE_PASS, NULL},
                 [EVENT_UNEXPLAINED] = {GRADE_UNKNOWN, "assay cannot tell whether the card is at fault"},
                 [EVENT_OF_CARD] = {GRADE_FAIL, "the driver reports a fault of the card"}};
    phrase names = phrase_of(logbook->facts.has_events && !logbook->event_count ? "none" : "%s", "");
    event_kind worst = EVENT_OF_PROGRAM;
    for (const card_event *event = logbook->events; event < logbook->events + logbook->event_count; event++) {
        APPEND(names.text, "%s%s%s", *names.text ? ", " : "", event->name,
               event->kind == EVENT_OF_PROGRAM ? " (a program's)" : "");
        worst = event->kind > worst ? event->kind : worst;
    }
    add_reading(stage,
                (row){.name = "events", .text = names.text, .note = kinds[worst].note, .grade = kinds[worst].grade});
    stage_lower(stage, kinds[worst].grade, row_phrase(stage_row(stage, "events")).text);
}

json_t *judge_health(const logbook *logbook) {
    json_t *stage = stage_new("telemetry");
    if (logbook->highest[GAUGE_LOST] > 0)
        stage_lower(stage, GRADE_ERROR, "the card has fallen off the bus");
    if (logbook->hangs)
        stage_lower(stage, GRADE_UNKNOWN, "the library that reads the sensors has stopped answering");
    if (!logbook->source) {
        json_object_set_new(stage, "required", json_boolean(logbook->hangs));
        stage_lower(stage, GRADE_SKIP, logbook->problem.text);
        return stage;
    }
    json_object_set_new(stage, "seconds", json_real(logbook->seconds));
    for (int gauge = 0; gauge < CHARTED_GAUGES; gauge++)
        add_reading(stage, (row){.name = charted[gauge].name,
                                 .value = logbook->highest[gauge],
                                 .unit = charted[gauge].unit,
                                 .note = "the highest"});
    add_throttling(stage, logbook, "power capping", GAUGE_POWER_CAPPED, "of the samples; normal under load");
    add_throttling(stage, logbook, "thermal throttling", GAUGE_HOT, "of the samples");
    add_throttling(stage, logbook, "hardware slowdown", GAUGE_BRAKED,
                   "of the samples; the card's protection against heat or a failing power supply");
    add_counter(stage, logbook, "uncorrected errors", GAUGE_UNCORRECTED, 0);
    add_counter(stage, logbook, "corrected errors", GAUGE_CORRECTED,
                CORRECTED_AN_HOUR * (1 + floor(logbook->seconds / 3600)));
    add_counter(stage, logbook, "remapped rows", GAUGE_REMAPPED, 0);
    add_remapping(stage, logbook);
    add_counter(stage, logbook, "link replays", GAUGE_REPLAYS, NAN);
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
