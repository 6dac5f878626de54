// A measured speed, and the one rule by which it is held against a baseline, another run or a fleet's median.
#ifndef RESULTS_SPEED_H
#define RESULTS_SPEED_H

#include "core/names.h"
#include "results/result.h"

#define DEFAULT_TOLERANCE 0.05
#define TIME_UNIT "us"

// The cards that a median needs before one is held against it. Of two that differ, either may be the usual one.
enum { FEWEST_PEERS = 3 };

// The time of a case, or the rate of a stage.
typedef struct speed {
    double value; // NaN where there is none
    const char *unit;
    double noise; // the interquartile range over the median
} speed;

// The rows of the stage bandwidth that time a card's links.
#define FROM_HOST "host to device"
#define TO_HOST "device to host"
#define BETWEEN_CARDS "between cards"
#define LINK_ROWS "* *:*" // a glob for those such as "to cuda:1"
// The rows of the stage links start so.
#define HOST_BOTH_WAYS "host both ways"
#define PEERS_BOTH_WAYS "peers both ways"
// The name is a row's, with or without its stage. A shared speed is the work of all the cards that it names.
bool speed_is_shared(const char *name);
bool speed_is_of_link(const char *name);
// The tolerance that a run was given, or for a link a wider one.
double speed_tolerance(const char *name, double tolerance);

bool speed_is_time(speed speed);
// How much longer the same work takes: 0.1 is 10% slower, and a faster speed gives less than 0.
double speed_slowdown(speed now, speed usual);
// It sorts the values, of which there must be one or more.
double median_in(double *values, size_t count);
// The slowdown that is borne: the tolerance, the way from each median to its nearer quartile, and for a time the
// drift between processes.
double speed_allowance(speed now, speed usual, double tolerance);
bool speed_is_too_low(speed now, speed usual, double tolerance);
// The most of an allowance that noise may make up.
#define MOST_NOISE 0.25
// Whether a speed that is not too low has so much noise that it could be.
bool speed_is_too_noisy(speed now, speed usual, double tolerance);
phrase noise_phrase(speed now, speed usual);

// A set of speeds is an object of [value, unit, noise], under names like "BACKEND: CASE" and "STAGE/ROW".
json_t *speed_to_json(speed speed);
speed speed_from_json(const json_t *json);
speed speed_of_case(const json_t *speeds, const char *backend, const char *name);
// The speed of a wrong kernel is of no interest.
bool has_speed(const result *result);
void speeds_add_case(json_t *speeds, const result *result);
// Adds the headline rows.
void speeds_add_stages(json_t *speeds, const json_t *stages);
// Those rows again, as far as the set tells them.
json_t *speeds_to_stages(const json_t *speeds);

#endif
