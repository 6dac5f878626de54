// All-reduce, all-gather and all-to-all on one communicator, with every element checked.
#include "qualify/collective.h"

#include "qualify/numbers.h"
#include "results/speed.h"

// The first run sets up the connections. With 8 bits in each term, sums over 2^15 ranks are exact in f32.
enum { TIMED_RUNS = 7, TERM_BITS = 8, CODES = 1 << TERM_BITS, FRACTION_BITS = 23, MOST_NAMED = 8 };

// The mismatches of a collective: those in the parts from a few members, of whom no two are on one other node.
typedef struct findings {
    int count, sources[MOST_NAMED];
    phrase damage[MOST_NAMED];
} findings;

typedef struct collective {
    const char *name;
    double passes; // over the bus, as nccl-tests counts them
    assay_status (*fill)(const communicator *group, assay_error *error);
    assay_status (*enqueue)(const communicator *group, assay_error *error);
    assay_status (*check)(const communicator *group, findings *found, assay_error *error);
} collective;

static int64_t whole_bytes(const communicator *group) {
    return group->count * group->part_bytes;
}

static const char *of_member(const communicator *group, int member, const char *key) {
    return text_at(json_array_get(group->members, (size_t)member), key);
}

static bool share_a_node(const communicator *group, int one, int other) {
    return strcmp(of_member(group, one, "node"), of_member(group, other, "node")) == 0;
}

// The source is -1 where the data may have been spoilt anywhere on its way.
static void add_finding(const communicator *group, findings *found, int source, phrase damage) {
    for (int i = 0; i < found->count; i++)
        if (found->sources[i] == source ||
            (source >= 0 && !share_a_node(group, source, group->own) && share_a_node(group, source, found->sources[i])))
            return;
    if (found->count == MOST_NAMED)
        return;
    found->sources[found->count] = source;
    found->damage[found->count++] = damage;
}

// All ranks draw the same numbers, and each flips its own bits of their mantissas. So the sum depends only on what was
// drawn, and a table gives it for any number of ranks.
static uint32_t flips_of(const communicator *group, int rank) {
    return (uint32_t)(assay_mix(group->seed, (uint64_t)rank) % CODES);
}

static assay_status fill_terms(const communicator *group, assay_error *error) {
    const stage_context *stage = group->stage;
    assay_pattern drawn = numbers_of(ASSAY_F32, TERM_BITS, group->seed).pattern, own = drawn;
    own.flip ^= ((uint64_t)flips_of(group, group->own) << (FRACTION_BITS - TERM_BITS)) * UINT64_C(0x100000001);
    TRY(stage_fill(stage, group->sent, whole_bytes(group), own, error));

    stage_on_host(stage);
    float sums[CODES] = {0}, *truth = NULL;
    for (uint32_t code = 0; code < CODES; code++)
        for (int rank = 0; rank < group->count; rank++)
            sums[code] += 1 + (float)(code ^ flips_of(group, rank)) / CODES;
    TRY(pool_host(&stage->session->pool, 0, whole_bytes(group), HOST_DENSE, (char **)&truth, error));
#pragma omp parallel for if (whole_bytes(group) > SMALL_BUFFER_BYTES)
    for (int64_t element = 0; element < whole_bytes(group) / 4; element++) {
        uint32_t bits = (uint32_t)(assay_pattern_word(drawn, element / 2) >> 32 * (element % 2));
        float sum = sums[(bits >> (FRACTION_BITS - TERM_BITS)) % CODES];
        truth[element] = bits >> 31 ? -sum : sum;
    }
    return device_copy(stage->device, group->expected, truth, whole_bytes(group), ASSAY_TO_DEVICE, error);
}

static assay_status reduce(const communicator *group, void *to, int64_t count, assay_error *error) {
    return nccl_status(group->nccl,
                       group->nccl->all_reduce(group->sent, to, (size_t)count, NCCL_F32, NCCL_SUM, group->handle,
                                               group->stage->device->stream),
                       "an all-reduce", error);
}

static assay_status all_reduce(const communicator *group, assay_error *error) {
    return reduce(group, group->received, whole_bytes(group) / 4, error);
}

static assay_status check_sums(const communicator *group, findings *found, assay_error *error) {
    assay_mismatches wrong;
    TRY(stage_compare(group->stage, group->received, group->expected, whole_bytes(group), error));
    TRY(stage_take_mismatches(group->stage, &wrong, error));
    tensor shape = {.dtype = ASSAY_F32, .rank = 1, .shape = {whole_bytes(group) / 4}, .strides = {1}};
    if (wrong.count)
        add_finding(group, found, -1, difference_phrase(&shape, &wrong));
    return ASSAY_OK;
}

// What one rank sends to another. An all-gather sends the part for rank 0 to all.
static assay_pattern part_between(const communicator *group, int from, int to) {
    return (assay_pattern){.seed = assay_mix(assay_mix(group->seed, (uint64_t)from), (uint64_t)to), .mask = UINT64_MAX};
}

static assay_status fill_parts(const communicator *group, assay_error *error) {
    for (int to = 0; to < group->count; to++)
        TRY(stage_fill(group->stage, group->sent + to * group->part_bytes, group->part_bytes,
                       part_between(group, group->own, to), error));
    return ASSAY_OK;
}

static assay_status check_parts(const communicator *group, bool are_direct, findings *found, assay_error *error) {
    for (int from = 0; from < group->count; from++) {
        assay_pattern expected = part_between(group, from, are_direct ? group->own : 0);
        assay_sweep part = {.words = (uint64_t *)(group->received + from * group->part_bytes),
                            .count = group->part_bytes / 8};
        assay_mismatches wrong;
        TRY(stage_sweep(group->stage, part, &expected, &(assay_pattern){0}, error));
        TRY(stage_take_mismatches(group->stage, &wrong, error));
        if (wrong.count)
            add_finding(group, found, are_direct ? from : -1,
                        phrase_of("%llu words from %s of %s differ; %s", wrong.count, of_member(group, from, "device"),
                                  of_member(group, from, "node"), mismatch_phrase(wrong.kept).text));
    }
    return ASSAY_OK;
}

static assay_status all_gather(const communicator *group, assay_error *error) {
    return nccl_status(group->nccl,
                       group->nccl->all_gather(group->sent, group->received, (size_t)group->part_bytes, NCCL_BYTE,
                                               group->handle, group->stage->device->stream),
                       "an all-gather", error);
}

static assay_status check_gathered(const communicator *group, findings *found, assay_error *error) {
    return check_parts(group, false, found, error);
}

// NCCL has a function for it only from version 2.28.
static assay_status all_to_all(const communicator *group, assay_error *error) {
    const nccl *nccl = group->nccl;
    void *stream = group->stage->device->stream;
    size_t bytes = (size_t)group->part_bytes;
    int result = nccl->group_start();
    for (int peer = 0; peer < group->count && !result; peer++) {
        result = nccl->send(group->sent + (size_t)peer * bytes, bytes, NCCL_BYTE, peer, group->handle, stream);
        if (!result)
            result = nccl->recv(group->received + (size_t)peer * bytes, bytes, NCCL_BYTE, peer, group->handle, stream);
    }
    return nccl_status(nccl, result ? result : nccl->group_end(), "an all-to-all", error);
}

static assay_status check_exchanged(const communicator *group, findings *found, assay_error *error) {
    return check_parts(group, true, found, error);
}

// A small all-reduce first lines the ranks up, so that none times its wait for another.
static assay_status run_timed(const communicator *group, const collective *collective, double *seconds,
                              assay_error *error) {
    const stage_context *stage = group->stage;
    const device *device = stage->device;
    session_signal(stage->session, 0, phrase_of("an %s of %s", collective->name, group->name.text).text,
                   SETUP_TIMEOUTS);
    TRY(reduce(group, group->received, 1, error));
    TRY(device->driver->mark(device->context, 0, error));
    TRY(collective->enqueue(group, error));
    TRY(device->driver->mark(device->context, 1, error));
    TRY(device_wait(device, true, error));
    return device->driver->elapsed(device->context, seconds, error);
}

static void report_finding(const communicator *group, const char *name, int source, const char *damage) {
    row row = {name, .text = "wrong", .grade = GRADE_FAIL, .note = damage, .against = group->against};
    if (source == group->own) {
        row.against = NULL;
    } else if (source >= 0 && !share_a_node(group, source, group->own)) {
        row.peer_node = of_member(group, source, "node");
    } else if (source >= 0) {
        // Ranks that each see only their own card all give it one name.
        bool is_told_apart = strcmp(of_member(group, source, "device"), of_member(group, group->own, "device")) != 0;
        row.peer = is_told_apart ? of_member(group, source, "device") : NULL;
        row.against = is_told_apart ? NULL : AGAINST_NODE;
    }
    stage_report(&row);
}

static assay_status measure(communicator *group, const collective *collective, assay_error *error) {
    phrase name = phrase_of("%s, %s", collective->name, group->name.text);
    findings found = {0};
    double seconds[1 + TIMED_RUNS], *timed = seconds + 1;
    TRY(collective->fill(group, error));
    for (int run = 0; run <= TIMED_RUNS; run++) {
        int known = found.count;
        TRY(run_timed(group, collective, &seconds[run], error));
        TRY(collective->check(group, &found, error));
        for (int i = known; i < found.count; i++)
            report_finding(group, i ? phrase_of("%s (%d)", name.text, i + 1).text : name.text, found.sources[i],
                           found.damage[i].text);
    }
    group->has_gone_wrong |= found.count > 0;
    if (found.count)
        return ASSAY_OK;
    if (group->count == 1) {
        REPORT(.name = name.text, .text = "right", .grade = GRADE_PASS, .note = "one card has no bus to time");
        return ASSAY_OK;
    }
    double median = median_in(timed, TIMED_RUNS);
    stage_report_rate(
        group->stage,
        (row){name.text, .unit = "GB/s", .headline = true, .against = group->against,
              .noise = (timed[3 * TIMED_RUNS / 4] - timed[TIMED_RUNS / 4]) / median,
              .note = phrase_of("bus bandwidth, on %s", bytes_phrase((double)whole_bytes(group)).text).text},
        collective->passes * (group->count - 1) * (double)group->part_bytes, median);
    return ASSAY_OK;
}

assay_status run_collectives(communicator *communicator, assay_error *error) {
    static const collective collectives[] = {{"all-reduce", 2, fill_terms, all_reduce, check_sums},
                                             {"all-gather", 1, fill_parts, all_gather, check_gathered},
                                             {"all-to-all", 1, fill_parts, all_to_all, check_exchanged}};
    for (int i = 0; i < ASSAY_COUNT(collectives); i++)
        TRY(measure(communicator, &collectives[i], error));
    return ASSAY_OK;
}
