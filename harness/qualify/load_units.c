// The load that names a multiprocessor. All of them do the same work, and one that differs from the majority is wrong.
#include "qualify/load.h"

// Enough for each multiprocessor to get some. AMD's numbers for them have gaps.
enum { BLOCKS_EACH = 4, HIGHEST_NUMBER = 4095 };

static const char *const unit_names[] = {"integer arithmetic",       "f32 arithmetic",      "f64 arithmetic",
                                         "transcendental functions", "f16 matrix products", "int8 matrix products"};

typedef struct unit_tests {
    load load;
    int blocks;
    unsigned units; // a bit for each that the probe can test
    assay_unit_result *on_device, *results;
} unit_tests;

// Boyer and Moore's vote.
static uint64_t majority_word(const unit_tests *own, int thread) {
    uint64_t leader = 0;
    for (int block = 0, lead = 0; block < own->blocks; block++) {
        uint64_t word = own->results[block].words[thread];
        leader = lead ? leader : word;
        lead += word == leader ? 1 : -1;
    }
    return leader;
}

static void name_dissenter(const unit_tests *own, assay_unit unit, batch *batch) {
    for (int thread = 0; thread < ASSAY_UNIT_THREADS && !batch->is_wrong; thread++) {
        uint64_t usual = majority_word(own, thread);
        for (const assay_unit_result *result = own->results; result < own->results + own->blocks; result++) {
            if (result->words[thread] == usual)
                continue;
            batch->is_wrong = true;
            batch->signature = assay_mix(result->multiprocessor, result->words[thread]);
            batch->damage = phrase_of("multiprocessor %" PRIu64 " differs from the others in its %s, at thread %d: %s",
                                      result->multiprocessor, unit_names[unit], thread,
                                      bits_phrase(usual ^ result->words[thread]).text);
            break;
        }
    }
}

static assay_status test_unit(const unit_tests *own, assay_unit unit, uint64_t seed, assay_error *error) {
    const stage_context *stage = own->load.stage;
    assay_unit_test work = {sizeof work, unit, seed, own->blocks, own->on_device};
    stage_doing(stage, "testing each multiprocessor");
    TRY(stage->probes.test_unit(&stage->call, &work, error));
    return stage_take(stage, own->results, own->on_device, own->blocks * (int64_t)sizeof *own->results, error);
}

static bool all_agree(const unit_tests *own) {
    for (int block = 1; block < own->blocks; block++)
        if (memcmp(own->results[block].words, own->results->words, sizeof own->results->words) != 0)
            return false;
    return true;
}

static assay_status run_units(load *load, uint64_t seed, batch *batch, assay_error *error) {
    const unit_tests *own = (unit_tests *)load;
    for (int repeat = 0; repeat < load->repeats; repeat++)
        for (assay_unit unit = 0; unit < ASSAY_COUNT(unit_names) && !batch->is_wrong; unit++) {
            if (!(own->units >> unit & 1))
                continue;
            TRY(test_unit(own, unit, assay_mix(seed, (uint64_t)repeat), error));
            batch->elements += (double)own->blocks * ASSAY_UNIT_THREADS;
            if (!all_agree(own))
                name_dissenter(own, unit, batch);
        }
    TRY(load_mark_end(load, error));
    return stage_wait(load->stage, error);
}

static void close_units(load *load) {
    free(((unit_tests *)load)->results);
}

static void report_reach(const unit_tests *own) {
    bool is_seen[HIGHEST_NUMBER + 1] = {false};
    int count = 0;
    for (int block = 0; block < own->blocks; block++) {
        uint64_t number = own->results[block].multiprocessor & HIGHEST_NUMBER;
        count += !is_seen[number];
        is_seen[number] = true;
    }
    phrase units = {""};
    for (int unit = 0; unit < ASSAY_COUNT(unit_names); unit++)
        if (own->units >> unit & 1)
            APPEND(units.text, "%s%s", *units.text ? ", " : "in their ", unit_names[unit]);
    REPORT(.name = "multiprocessors compared", .value = count, .note = units.text);
}

assay_status load_units(stage_context *stage, load **made, assay_error *error) {
    TRY(load_new((load){phrase_of("each multiprocessor"), stage, .run = run_units, .close = close_units},
                 sizeof(unit_tests), made, error));
    unit_tests *own = (unit_tests *)*made;
    if (!stage->probes.test_unit)
        return ASSAY_UNSUPPORTED;
    own->blocks = BLOCKS_EACH * (int)larger(stage->device->facts.processors, 1);
    if (!(own->results = calloc((size_t)own->blocks, sizeof *own->results)))
        return out_of_memory(error);
    TRY(stage_allocate(stage, own->blocks * (int64_t)sizeof *own->results, (void *)&own->on_device, error));
    for (assay_unit unit = 0; unit < ASSAY_COUNT(unit_names); unit++) {
        assay_status status = test_unit(own, unit, 0, error);
        if (status == ASSAY_UNSUPPORTED)
            continue;
        TRY(status);
        own->units |= 1U << unit;
    }
    if (!own->units)
        return ASSAY_UNSUPPORTED;
    report_reach(own);
    return ASSAY_OK;
}
