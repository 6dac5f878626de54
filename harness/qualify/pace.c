// How the speed of a soak's loads changes over time. Medians keep a lone slow lap from counting.
#include "qualify/pace.h"

enum { SHORTEST_STRETCH = 8, STRETCHES = 32, MOST_SAMPLED = 255, MOST_POINTS = 256 };
// A card that its power limit will slow has slowed by then.
static const double WARM_UP_SECONDS = 2;

assay_status pace_add(pace *pace, const lap *lap, assay_error *error) {
    if (pace->count == pace->capacity) {
        struct lap *grown = reallocarray(pace->laps, 2 * (size_t)pace->count + 64, sizeof *grown);
        if (!grown)
            return out_of_memory(error);
        pace->laps = grown;
        pace->capacity = 2 * pace->count + 64;
    }
    pace->laps[pace->count++] = *lap;
    return ASSAY_OK;
}

static double median_seconds(const pace *pace, int load, int64_t first, int64_t count) {
    double sampled[MOST_SAMPLED];
    int64_t taken = smaller(count, MOST_SAMPLED);
    for (int64_t i = 0; i < taken; i++)
        sampled[i] = pace->laps[first + i * count / taken].seconds[load];
    qsort(sampled, (size_t)taken, sizeof *sampled, ascending);
    return sampled[taken / 2];
}

static int64_t first_warm_lap(const pace *pace) {
    int64_t first = 0;
    while (first < pace->count - 1 && pace->laps[first].ended < WARM_UP_SECONDS)
        first++;
    return first;
}

static double speed_in(const pace *pace, int load, int64_t first, int64_t count) {
    int64_t warm = first_warm_lap(pace);
    return median_seconds(pace, load, warm, smaller(SHORTEST_STRETCH, pace->count - warm)) /
           median_seconds(pace, load, first, count);
}

double pace_kept(const pace *pace, int *load, double *when) {
    int64_t stretch = larger(SHORTEST_STRETCH, pace->count / STRETCHES),
            start = first_warm_lap(pace) + SHORTEST_STRETCH;
    double lowest = NAN;
    for (int64_t first = pace->count - stretch; first >= start; first -= stretch / 2)
        for (int each = 0; each < pace->load_count; each++) {
            double speed = speed_in(pace, each, first, stretch);
            if (speed > lowest)
                continue;
            lowest = speed;
            *load = each;
            *when = pace->laps[first + stretch / 2].ended;
        }
    return lowest;
}

json_t *pace_series(const pace *pace) {
    json_t *seconds = json_array(), *values = json_array();
    for (int64_t first = 0, step = divide_up(pace->count, MOST_POINTS); first < pace->count; first += step) {
        int64_t count = smaller(step, pace->count - first);
        double total = 0;
        for (int load = 0; load < pace->load_count; load++)
            total += speed_in(pace, load, first, count);
        json_t *value = json_real(round(1000 * total / pace->load_count) / 10);
        json_array_append_new(seconds, json_real(pace->laps[first + count - 1].ended));
        json_array_append_new(values, value ? value : json_null());
    }
    return json_pack("{s:s,s:s,s:o,s:o}", "name", "speed", "unit", "%", "seconds", seconds, "values", values);
}
