// Compares speeds, and keeps sets of them.
#include "results/speed.h"

#include "results/access.h"
#include <fnmatch.h>

// On a sound H100 or H200, a short kernel's median moves by up to 1.6 us from one process to the next, however steady
// the samples of each are.
static const double DRIFT_US = 2;

// A link's rate depends on the slot and on the host's memory. One with half its lanes is 100% slower.
static const double LINK_TOLERANCE = 0.5;

bool speed_is_shared(const char *name) {
    return fnmatch("* both ways, * cards", basename(name), 0) == 0 ||
           fnmatch("all-*, * cards*", basename(name), 0) == 0;
}

bool speed_is_of_link(const char *name) {
    name = basename(name);
    return strcmp(name, FROM_HOST) == 0 || strcmp(name, TO_HOST) == 0 || strcmp(name, BETWEEN_CARDS) == 0 ||
           fnmatch("* both ways, 1 card", name, 0) == 0 || speed_is_shared(name);
}

double speed_tolerance(const char *name, double tolerance) {
    return speed_is_of_link(name) ? fmax(tolerance, LINK_TOLERANCE) : tolerance;
}

bool speed_is_time(speed speed) {
    return strcmp(speed.unit, TIME_UNIT) == 0;
}

double speed_slowdown(speed now, speed usual) {
    return (speed_is_time(usual) ? now.value / usual.value : usual.value / now.value) - 1;
}

double median_in(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return values[(count - 1) / 2] / 2 + values[count / 2] / 2;
}

static double drift_share(speed usual) {
    return speed_is_time(usual) ? DRIFT_US / usual.value : 0;
}

static double noise_share(speed now, speed usual) {
    return (fmax(now.noise, 0) + fmax(usual.noise, 0)) / 2;
}

double speed_allowance(speed now, speed usual, double tolerance) {
    return tolerance + noise_share(now, usual) + drift_share(usual);
}

// Noise within the drift hides nothing more, nor does any in a speed that is far enough above the usual one.
bool speed_is_too_noisy(speed now, speed usual, double tolerance) {
    double noise = noise_share(now, usual);
    return noise > fmax(MOST_NOISE, drift_share(usual)) && !speed_is_too_low(now, usual, tolerance) &&
           (1 + speed_slowdown(now, usual)) * (1 + noise) > 1 + tolerance;
}

phrase noise_phrase(speed now, speed usual) {
    return phrase_of("too noisy to gate: the noise would allow %.0f%% more, and the limit is %.0f%%",
                     100 * noise_share(now, usual), 100 * MOST_NOISE);
}

bool speed_is_too_low(speed now, speed usual, double tolerance) {
    return speed_slowdown(now, usual) > speed_allowance(now, usual, tolerance);
}

json_t *speed_to_json(speed speed) {
    return json_pack("[fsf]", speed.value, speed.unit, fmax(speed.noise, 0));
}

speed speed_from_json(const json_t *json) {
    double value = number_of(json_array_get(json, 0));
    return (speed){value > 0 ? value : NAN, or_else(json_string_value(json_array_get(json, 1)), ""),
                   json_number_value(json_array_get(json, 2))};
}

speed speed_of_case(const json_t *speeds, const char *backend, const char *name) {
    json_t *key = json_sprintf("%s: %s", backend, name);
    speed speed = speed_from_json(json_object_get(speeds, json_string_value(key)));
    json_decref(key);
    return speed;
}

// Takes the name over.
static void add_speed(json_t *speeds, json_t *name, speed speed) {
    if (speed.value > 0)
        json_object_set_new(speeds, json_string_value(name), speed_to_json(speed));
    json_decref(name);
}

bool has_speed(const result *result) {
    return result->timed && result->measurement.time_us > 0 &&
           (result->outcome == OUTCOME_PASS || result->outcome == OUTCOME_SLOW ||
            result->outcome == OUTCOME_INCONCLUSIVE);
}

void speeds_add_case(json_t *speeds, const result *result) {
    if (has_speed(result) && !result->measurement.above_ceiling)
        add_speed(speeds, json_sprintf("%s: %s", result->backend, result->name),
                  (speed){result->measurement.time_us, TIME_UNIT, result->measurement.noise});
}

void speeds_add_stages(json_t *speeds, const json_t *stages) {
    EACH_ITEM(stage, stages) {
        EACH_ITEM(row, json_object_get(stage, "rows")) {
            if (flag_at(row, "headline"))
                add_speed(speeds, json_sprintf("%s/%s", text_at(stage, "name"), text_at(row, "name")),
                          (speed){number_at(row, "value"), text_at(row, "unit"), number_at(row, "noise")});
        }
    }
}

json_t *speeds_to_stages(const json_t *speeds) {
    json_t *stages = json_array(), *stage = NULL;
    EACH_MEMBER(entry, speeds) {
        speed speed = speed_from_json(entry);
        size_t length = strcspn(entry_key, "/");
        if (speed_is_time(speed) || !entry_key[length])
            continue;
        if (!stage || strlen(text_at(stage, "name")) != length ||
            strncmp(text_at(stage, "name"), entry_key, length) != 0)
            json_array_append_new(stages, stage = json_pack("{s:s%,s:[]}", "name", entry_key, length, "rows"));
        json_array_append_new(json_object_get(stage, "rows"),
                              json_pack("{s:s,s:f,s:s,s:f,s:b}", "name", entry_key + length + 1, "value", speed.value,
                                        "unit", speed.unit, "noise", speed.noise, "headline", true));
    }
    return stages;
}
