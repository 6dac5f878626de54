// Composes the timing tables: the ceilings, a table per family, and the CPU against the GPU.
#include "report/document.h"
#include "report/wording.h"

static bool is_real(const digest *digest, const timing *timing) {
    return !is_emulated(digest_device(digest, timing->backend->device));
}

static bool is_on_host(const digest *digest, const timing *timing) {
    return json_is_true(json_object_get(digest_device(digest, timing->backend->device), "host"));
}

// The best timing of a case on the device of `like`. `rivals` tells whether another backend was timed there.
static const timing *fastest_beside(const timed_case *timed, const timing *like, bool *rivals) {
    const timing *fastest = NULL;
    *rivals = false;
    EACH(timing, timing, timed->timings) {
        if (strcmp(timing->backend->device, like->backend->device) != 0)
            continue;
        *rivals |= timing->backend != like->backend;
        if (!fastest || timing->measurement.time_us < fastest->measurement.time_us)
            fastest = timing;
    }
    return fastest ? fastest : like;
}

static const char *word_rate(store *store, double rate) {
    return rate > 0 ? word_figure(store, rate) : "-";
}

static void add_ceilings(document *document, const digest *digest) {
    const json_t *ceilings = json_object_get(digest->header, "ceilings");
    for (size_t i = 0; i < json_array_size(ceilings); i++) {
        const json_t *ceiling = json_array_get(ceilings, i);
        const char *device = text_at(ceiling, "device"), *dtype;
        double copy = json_number_value(json_object_get(ceiling, "copy_gbps"));
        char figures[1024] = "";
        if (copy > 0)
            APPEND(figures, ", copy %s GB/s", word_figure(document->store, copy));
        json_t *rate;
        json_object_foreach(json_object_get(ceiling, "gflops"), dtype, rate) {
            if (json_number_value(rate) > 0)
                APPEND(figures, ", %s %s GFLOP/s", dtype, word_figure(document->store, json_number_value(rate)));
        }
        if (*figures && !is_emulated(digest_device(digest, device)))
            document_add(document, PARAGRAPH, "Ceilings measured on %s:%s.", device, figures + 1);
    }
}

static void add_timing_row(document *document, const timed_case *timed, const timing *timing, bool one_device) {
    store *store = document->store;
    const measurement *figures = &timing->measurement;
    bool rivals;
    double ratio = figures->time_us / fastest_beside(timed, timing, &rivals)->measurement.time_us;
    ADD_ROW(document, timed->name, one_device ? timing->backend->name : timing->backend->label,
            word_timing(store, timing), word_percent(store, figures->noise), word_rate(store, figures->ops_per_s),
            word_rate(store, figures->gbps), word_rate(store, figures->gflops), word_figure(store, figures->efficiency),
            word_time(store, figures->reference_us), rivals ? store_text(store, "%sx", word_figure(store, ratio)) : "",
            figures->baseline_us > 0 ? word_slowdown(store, figures->time_us / figures->baseline_us - 1) : "",
            timing->slow ? "too slow" : "");
    document_tint(document, 11, timing->slow ? TONE_BAD : TONE_PLAIN);
}

static void add_family(document *document, const digest *digest, const timed_family *family, bool one_device) {
    bool started = false;
    EACH(timed_case, timed, family->cases) {
        EACH(timing, timing, timed->timings) {
            if (!is_real(digest, timing))
                continue;
            if (!started) {
                document_add(document, SUBHEADING, "%s", family->name);
                document_add_table(document, "llrrrrrrrrrl");
                ADD_ROW(document, "case", "backend", "time", "noise", "ops/s", "GB/s", "GFLOP/s", "efficiency",
                        "reference", "vs best", "vs baseline", "verdict");
                started = true;
            }
            add_timing_row(document, timed, timing, one_device);
        }
    }
}

static void add_contest(document *document, const digest *digest, const timed_case *timed, bool *started) {
    store *store = document->store;
    const timing *cpu = NULL;
    bool rivals;
    EACH(timing, timing, timed->timings) {
        if (!cpu && is_real(digest, timing) && is_on_host(digest, timing))
            cpu = fastest_beside(timed, timing, &rivals);
    }
    EACH(timing, gpu, timed->timings) {
        if (!cpu || !is_real(digest, gpu) || is_on_host(digest, gpu) || fastest_beside(timed, gpu, &rivals) != gpu)
            continue;
        if (!*started) {
            document_add(document, HEADING, "CPU against GPU");
            document_add_table(document, "llrlrrl");
            ADD_ROW(document, "case", "best on the CPU", "time", "best on the GPU", "time", "speedup", "winner");
            *started = true;
        }
        double speedup = cpu->measurement.time_us / gpu->measurement.time_us;
        ADD_ROW(document, timed->name, cpu->backend->label, word_timing(store, cpu), gpu->backend->label,
                word_timing(store, gpu), store_text(store, "%sx", word_figure(store, speedup)),
                speedup > 1 ? "GPU" : "CPU");
    }
}

typedef struct survey {
    const char *device; // NULL when nothing was timed on a real one
    bool several_devices, above_ceiling;
} survey;

static survey survey_timings(const digest *digest) {
    survey survey = {0};
    EACH(timed_family, family, digest->families) {
        EACH(timed_case, timed, family->cases) {
            EACH(timing, timing, timed->timings) {
                if (!is_real(digest, timing))
                    continue;
                survey.several_devices |= survey.device && strcmp(survey.device, timing->backend->device) != 0;
                survey.above_ceiling |= timing->measurement.above_ceiling;
                survey.device = timing->backend->device;
            }
        }
    }
    return survey;
}

void compose_timing(document *document, const digest *digest) {
    survey survey = survey_timings(digest);
    if (!survey.device)
        return;
    document_add(document, HEADING, "Timing%s%s", survey.several_devices ? "" : " on ",
                 survey.several_devices ? "" : survey.device);
    add_ceilings(document, digest);
    if (survey.above_ceiling)
        document_add(document, PARAGRAPH, "A time marked ! is above the ceiling of its device: do not believe it.");
    if (digest->timings_left_out > 0)
        document_add(document, PARAGRAPH, "The tables leave out %" PRId64 " more timings, which are in results.json.",
                     digest->timings_left_out);
    EACH(timed_family, family, digest->families) {
        add_family(document, digest, family, !survey.several_devices);
    }
    compose_peers(document, digest);
    bool started = false;
    EACH(timed_family, family, digest->families) {
        EACH(timed_case, timed, family->cases) {
            add_contest(document, digest, timed, &started);
        }
    }
}
