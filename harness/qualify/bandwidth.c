// The stage `bandwidth`: STREAM's kernels, and copies to the host and to the other cards, all with checked data.
#include "device/timing.h"
#include "qualify/numbers.h"
#include "qualify/stage_context.h"
#include "results/speed.h"

// With 11 bits in each factor, a dot product of 2^29 terms is exact.
enum { BITS = 11, FACTOR = 3, MOST_PEERS = 64 };
static const int64_t LARGEST_ARRAY = INT64_C(8) << 29, LARGEST_TRANSFER = 256 << 20;

typedef struct arrays {
    stage_context *stage;
    int64_t bytes; // of each
    double *a, *b, *out;
    assay_streaming_kind kind;
} arrays;

static assay_status clear_total(void *context, int sample, assay_error *error) {
    (void)sample;
    const arrays *arrays = context;
    return arrays->kind == ASSAY_DOT ? device_set(arrays->stage->device, arrays->out, 0, 8, error) : ASSAY_OK;
}

static assay_status enqueue_stream(void *context, assay_error *error) {
    const arrays *arrays = context;
    assay_streaming work = {sizeof work, arrays->kind, arrays->out, arrays->a, arrays->b, arrays->bytes / 8, FACTOR};
    stage_doing(arrays->stage, "streaming through memory");
    return arrays->stage->probes.stream(&arrays->stage->call, &work, error);
}

static assay_status check_stream(void *context, assay_error *error) {
    const arrays *arrays = context;
    bool is_dot = arrays->kind == ASSAY_DOT;
    return stage_checksum(arrays->stage,
                          (assay_checksum){.dtype = ASSAY_F64,
                                           .matrix = arrays->out,
                                           .rows = is_dot ? 1 : arrays->bytes / 8 / WIDEST_ROW,
                                           .columns = is_dot ? 1 : WIDEST_ROW,
                                           .scale = ldexp(1, is_dot ? 2 * BITS : BITS)},
                          error);
}

static assay_status measure_streams(arrays *arrays, assay_error *error) {
    stage_context *stage = arrays->stage;
    int64_t count = arrays->bytes / 8;
    numbers a = numbers_of(ASSAY_F64, BITS, assay_mix((uint64_t)stage->options.seed, 0));
    numbers b = numbers_of(ASSAY_F64, BITS, assay_mix((uint64_t)stage->options.seed, 1));
    TRY(stage_fill(stage, arrays->a, arrays->bytes, a.pattern, error));
    TRY(stage_fill(stage, arrays->b, arrays->bytes, b.pattern, error));
    stage_on_host(stage);
    uint64_t of_a = numbers_checksum(&a, count / WIDEST_ROW, WIDEST_ROW);
    uint64_t of_b = numbers_checksum(&b, count / WIDEST_ROW, WIDEST_ROW);
    const struct {
        const char *name;
        int arrays;
        uint64_t truth;
    } kinds[] = {{"copy", 2, of_a},
                 {"scale", 2, FACTOR * of_a},
                 {"add", 3, of_a + of_b},
                 {"triad", 3, of_a + FACTOR * of_b},
                 {"dot", 2, numbers_dot_checksum(&a, &b, count)}};
    for (arrays->kind = ASSAY_COPY; arrays->kind <= ASSAY_DOT; arrays->kind++) {
        timing timing;
        audit audit;
        timed_work work = {.before = clear_total, .enqueue = enqueue_stream, .after = check_stream, .context = arrays};
        TRY(time_work(stage->device, &work, &timing, error));
        TRY(stage_audit(stage, kinds[arrays->kind].truth, &audit, error));
        if (!report_if_wrong(kinds[arrays->kind].name, &audit))
            stage_report_rate(
                stage, (row){.name = kinds[arrays->kind].name, .unit = "GB/s", .headline = true, .noise = timing.noise},
                kinds[arrays->kind].arrays * (double)arrays->bytes, timing.fastest);
    }
    return ASSAY_OK;
}

// Random words go from the start of `a`, to the host or to a peer, and from there to the start of `out`.
typedef struct transfer {
    const arrays *arrays;
    int64_t bytes;
    assay_pattern pattern;
    uint64_t *host;
    assay_direction direction;
    assay_mismatches found; // by the host
} transfer;

static assay_status spoil_destination(void *context, int sample, assay_error *error) {
    (void)sample;
    const transfer *transfer = context;
    if (transfer->direction != ASSAY_TO_HOST)
        return device_set(transfer->arrays->stage->device, transfer->arrays->out, 0, transfer->bytes, error);
    memset(transfer->host, 0, (size_t)transfer->bytes);
    return ASSAY_OK;
}

static assay_status enqueue_transfer(void *context, assay_error *error) {
    const transfer *transfer = context;
    const arrays *arrays = transfer->arrays;
    bool to_host = transfer->direction == ASSAY_TO_HOST;
    stage_doing(arrays->stage, to_host ? "copying to the host" : "copying from the host");
    return device_copy(arrays->stage->device, to_host ? (void *)transfer->host : arrays->out,
                       to_host ? (void *)arrays->a : transfer->host, transfer->bytes, transfer->direction, error);
}

// The host's check leaves the true words, so that a fault of one direction is not put down to the other.
static assay_status check_transfer(void *context, assay_error *error) {
    transfer *transfer = context;
    const stage_context *stage = transfer->arrays->stage;
    if (transfer->direction != ASSAY_TO_HOST)
        return stage_sweep(stage,
                           (assay_sweep){.words = (uint64_t *)transfer->arrays->out, .count = transfer->bytes / 8},
                           &transfer->pattern, NULL, error);
    TRY(stage_wait(stage, error));
    stage_on_host(stage);
    for (int64_t index = 0; index < transfer->bytes / 8; index++) {
        uint64_t *word = &transfer->host[index], expected = assay_pattern_word(transfer->pattern, index);
        if (*word == expected)
            continue;
        if (!transfer->found.count++)
            transfer->found.kept[0] = (assay_mismatch){index, (uintptr_t)word, expected, *word};
        *word = expected;
    }
    return ASSAY_OK;
}

static void report_transfer(const transfer *transfer, row row, double seconds) {
    row.unit = "GB/s";
    if (!transfer->found.count)
        stage_report_rate(transfer->arrays->stage, row, (double)transfer->bytes, seconds);
    else
        REPORT(.name = row.name, .text = "wrong", .grade = GRADE_FAIL, .peer = row.peer,
               .note = phrase_of("%llu words differ; %s", transfer->found.count,
                                 mismatch_phrase(&transfer->found.kept[0]).text)
                           .text);
}

static assay_status measure_host_link(transfer *transfer, assay_error *error) {
    const stage_context *stage = transfer->arrays->stage;
    char *host = NULL;
    TRY(pool_host(&stage->session->pool, 0, transfer->bytes, HOST_COPIED, &host, error));
    transfer->host = (uint64_t *)host;
    for (int way = 0; way < 2; way++) {
        timing timing;
        transfer->direction = way ? ASSAY_TO_DEVICE : ASSAY_TO_HOST;
        timed_work work = {
            .before = spoil_destination, .enqueue = enqueue_transfer, .after = check_transfer, .context = transfer};
        TRY(time_work(stage->device, &work, &timing, error));
        if (way)
            TRY(stage_take_mismatches(stage, &transfer->found, error));
        report_transfer(transfer, (row){.name = way ? FROM_HOST : TO_HOST, .headline = true, .noise = timing.noise},
                        timing.fastest);
    }
    return ASSAY_OK;
}

// A round trip that came back right.
typedef struct timed_link {
    phrase peer;
    assay_round_trip trip;
} timed_link;

static double slower_way(const timed_link *link) {
    return fmax(link->trip.seconds[0], link->trip.seconds[1]);
}

// A node may have links of several widths in one class, so only one that is slower than all the others stands out.
// NaN unless it has enough of them.
static double slowest_of_the_like(const timed_link *links, int count, const timed_link *link) {
    int alike = 0;
    double slowest = 0;
    for (const timed_link *other = links; other < links + count; other++)
        if (other != link && other->trip.link_class > 0 && other->trip.link_class == link->trip.link_class) {
            alike++;
            slowest = fmax(slowest, slower_way(other));
        }
    return alike >= FEWEST_PEERS - 1 ? slowest : NAN;
}

static void report_link(const transfer *transfer, const timed_link *link, double usual_seconds) {
    double bytes = (double)transfer->bytes, allowed = usual_seconds * (1 + speed_tolerance(BETWEEN_CARDS, 0));
    phrase limit =
        phrase_of("at least %s (its other links of this kind have %s or more)",
                  figure_phrase(1e-9 * bytes / allowed).text, figure_phrase(1e-9 * bytes / usual_seconds).text);
    for (int way = 0; way < 2; way++) {
        bool is_slow = link->trip.seconds[way] > allowed;
        REPORT(.name = phrase_of("%s %s", way ? "from" : "to", link->peer.text).text,
               .value = 1e-9 * bytes / link->trip.seconds[way], .unit = "GB/s",
               .limit = isnan(allowed) ? NULL : limit.text, .note = link->trip.direct ? "direct" : "through the host",
               .grade = is_slow ? GRADE_SLOW : GRADE_PASS, .peer = is_slow ? link->peer.text : NULL);
    }
}

static void report_links(const transfer *transfer, const timed_link *links, int count) {
    const stage_context *stage = transfer->arrays->stage;
    double seconds[MOST_PEERS];
    for (int i = 0; i < count; i++) {
        report_link(transfer, &links[i],
                    stage->options.links_are_ruled ? NAN : slowest_of_the_like(links, count, &links[i]));
        seconds[i] = slower_way(&links[i]);
    }
    // A slow card is slow to all its peers, and each of them is slow to it alone.
    qsort(seconds, (size_t)count, sizeof *seconds, ascending);
    if (count)
        stage_report_rate(
            stage,
            (row){.name = BETWEEN_CARDS, .unit = "GB/s", .note = "the middle one of its links", .headline = true},
            (double)transfer->bytes, seconds[(count - 1) / 2]);
}

static assay_status measure_peers(transfer *transfer, assay_error *error) {
    const arrays *arrays = transfer->arrays;
    const stage_context *stage = arrays->stage;
    transfer->direction = ASSAY_WITHIN_DEVICE;
    timed_link links[MOST_PEERS];
    int timed = 0;
    for (int peer = 0; peer < MOST_PEERS; peer++) {
        if (peer == stage->device->facts.index)
            continue;
        assay_round_trip trip = {sizeof trip, peer, arrays->out, arrays->a, .bytes = (size_t)transfer->bytes};
        phrase name = phrase_of("%s:%d", stage->device->driver->kind, peer), to = phrase_of("to %s", name.text);
        TRY(spoil_destination(transfer, 0, error));
        session_signal(stage->session, 0, phrase_of("copying %s and back", to.text).text, SETUP_TIMEOUTS);
        assay_status status = stage->probes.visit_peer(&stage->call, &trip, error);
        if (status == ASSAY_DEVICE_ABSENT)
            break;
        if (status == ASSAY_UNSUPPORTED) {
            REPORT(.name = to.text, .value = NAN, .unit = "GB/s", .grade = GRADE_UNKNOWN, .note = error->detail);
            continue;
        }
        TRY(status);
        TRY(check_transfer(transfer, error));
        TRY(stage_take_mismatches(stage, &transfer->found, error));
        if (transfer->found.count)
            report_transfer(transfer, (row){.name = to.text, .peer = name.text}, NAN);
        else
            links[timed++] = (timed_link){name, trip};
    }
    report_links(transfer, links, timed);
    return ASSAY_OK;
}

assay_status measure_bandwidth(stage_context *stage, assay_error *error) {
    const device *device = stage->device;
    stage_bind_near_card(stage);
    // Rounded down to a power of two, an array is still twice the cache, and a kernel goes through two or three.
    int64_t wanted = larger(4 * device->facts.cache_bytes, device->is_host ? 1 << 27 : 1 << 30);
    arrays arrays = {.stage = stage,
                     .bytes = stage_room(stage, stage->emulated ? 1 << 18 : smaller(wanted, LARGEST_ARRAY), 6)};
    TRY(stage_allocate(stage, arrays.bytes, (void *)&arrays.a, error));
    TRY(stage_allocate(stage, arrays.bytes, (void *)&arrays.b, error));
    TRY(stage_allocate(stage, arrays.bytes, (void *)&arrays.out, error));
    REPORT(.name = "array", .value = 1e-9 * (double)arrays.bytes, .unit = "GB");
    double peak = stage->probes.peak_bytes_per_second ? stage->probes.peak_bytes_per_second(&stage->call) : 0;
    if (peak > 0)
        REPORT(.name = "theoretical peak", .value = 1e-9 * peak, .unit = "GB/s");
    TRY(measure_streams(&arrays, error));

    transfer transfer = {.arrays = &arrays,
                         .bytes = smaller(arrays.bytes, LARGEST_TRANSFER),
                         .pattern = {.seed = assay_mix((uint64_t)stage->options.seed, 2), .mask = UINT64_MAX}};
    TRY(stage_fill(stage, arrays.a, transfer.bytes, transfer.pattern, error));
    if (!device->is_host)
        TRY(measure_host_link(&transfer, error));
    return stage->probes.visit_peer ? measure_peers(&transfer, error) : ASSAY_OK;
}
