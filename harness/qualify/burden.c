// Chooses the loads of a soak, and follows up their mismatches.
#include "qualify/burden.h"

#include "qualify/product.h"

enum { SMALLEST_SIDE = 128, SEARCHES = 16 };
// Of a batch. A case that takes longer than this for one run is made smaller.
static const double PACED_SECONDS = 0.1, CASE_SECONDS = 0.03;

// `N` stands for the side. The first draws the most power: its inputs toggle every bit of the tensor cores' data paths.
static const struct {
    const char *name, *line;
} cases[MOST_CASE_LOADS] = {
    {"full-mantissa bf16 matmul", "matmul bf16 a=NxN b=NxN"},
    {"full-mantissa f32 matmul", "matmul f32 a=NxN b=NxN"},
    {"full-mantissa f64 matmul", "matmul f64 a=NxN b=NxN"},
    {"fp8 matmul", "scaled_matmul e4m3 a=NxN b=NxN:t a_scale=scalar b_scale=scalar out=:bf16"},
    {"int8 matmul", "scaled_matmul i8 a=NxN b=NxN:t"},
    {"attention", "attention bf16 q=1xHxNx128 k=1xHxNx128 v=1xHxNx128"},
    {"exp", "exp f32 x=NxN"},
    {"log", "log f32 x=NxN"},
    {"sin", "sin f32 x=NxN"},
    {"tanh", "tanh f32 x=NxN"},
};

// A kernel does not say which multiprocessor worked out an element. So they are all tested at once, while the card is
// as hot as it was.
static assay_status find_multiprocessor(const burden *burden, int64_t seed, phrase *found, assay_error *error) {
    batch batch = {0};
    for (uint64_t search = 0; search < SEARCHES && !batch.is_wrong; search++)
        TRY(load_run(burden->units, assay_mix((uint64_t)seed, search), &batch, error));
    *found = batch.is_wrong ? phrase_of(" In a test of each just after, %s.", batch.damage.text)
                            : phrase_of(" The multiprocessor is unknown: all agreed in a test of each just after.");
    return ASSAY_OK;
}

static assay_status report_mismatch(burden *burden, const load *load, int64_t seed, const char *kind,
                                    const char *damage, assay_error *error) {
    // The row goes out first, in case the search ends the process.
    phrase name = phrase_of("mismatch %d", ++burden->mismatches), multiprocessor = {""};
    for (int is_searched = 0; is_searched <= (burden->units && load != burden->units); is_searched++) {
        char note[4 * sizeof(phrase)] = "";
        if (is_searched)
            TRY(find_multiprocessor(burden, seed, &multiprocessor, error));
        APPEND(note, "%s%s after %.0f s: %s.%s A soak with --seed %" PRId64 " starts with these inputs",
               load->name.text, burden->is_pulsing ? " in a pulse" : "", burden->clock, damage, multiprocessor.text,
               seed);
        REPORT(.name = name.text, .text = kind, .grade = GRADE_FAIL, .note = note);
    }
    return ASSAY_OK;
}

assay_status burden_run(burden *burden, load *load, int64_t seed, double *seconds, assay_error *error) {
    batch first, again;
    TRY(load_run(load, (uint64_t)seed, &first, error));
    *seconds = first.seconds;
    burden->elements += first.elements;
    if (!first.is_wrong || burden->mismatches == MOST_MISMATCHES)
        return ASSAY_OK;
    TRY(load_run(load, (uint64_t)seed, &again, error));
    bool repeats = again.is_wrong && again.signature == first.signature;
    if (again.is_wrong && !repeats)
        APPEND(first.damage.text, ". The rerun went wrong in another way");
    return report_mismatch(burden, load, load->has_one_seed ? burden->stage->options.seed : seed,
                           repeats ? "repeatable" : "transient", first.damage.text, error);
}

// The first batch warms up, and the second is timed.
static assay_status time_once(burden *burden, load *load, assay_error *error) {
    TRY(burden_run(burden, load, burden->stage->options.seed, &load->seconds, error));
    return burden_run(burden, load, burden->stage->options.seed, &load->seconds, error);
}

static void admit(burden *burden, load *load, double batch_seconds) {
    load->repeats = (int)fmin(load->most_repeats, ceil(batch_seconds / load->seconds));
    burden->loads[burden->count++] = load;
}

// Times a load that has just been made with this status, and keeps the faster of it and `*best`.
static assay_status keep_faster(burden *burden, assay_status status, load *made, load **best, assay_error *error) {
    if (status == ASSAY_OK)
        status = time_once(burden, made, error);
    bool is_better = status == ASSAY_OK && (!*best || made->seconds < (*best)->seconds);
    load_free(is_better ? *best : made);
    *best = is_better ? made : *best;
    return status == ASSAY_UNSUPPORTED ? ASSAY_OK : status;
}

// For f64 and f32, one backend may use the matrix units and another the scalar ones, so each has its turn.
static assay_status add_products(burden *burden, assay_error *error) {
    const session *session = burden->stage->session;
    int64_t side = product_side(burden->stage);
    for (assay_dtype dtype = ASSAY_F64; dtype <= ASSAY_BF16; dtype++) {
        load *best = NULL;
        for (int i = 0; i < session->backend_count; i++) {
            load *made = NULL;
            assay_status status = load_exact_product(burden->stage, dtype, side, &session->backends[i], &made, error);
            TRY(keep_faster(burden, status, made, &best, error));
            if (best && (!(ASSAY_ONLY(dtype) & ASSAY_HALVES) || i == session->backend_count - 1)) {
                admit(burden, best, PACED_SECONDS);
                burden->hottest = best;
                best = NULL;
            }
        }
    }
    return burden->count ? ASSAY_OK
                         : assay_fail(error, ASSAY_UNSUPPORTED, "no backend has a matmul whose results are exact");
}

static phrase line_of_side(const char *pattern, int64_t side) {
    phrase line = {""};
    for (; *pattern; pattern++)
        if (*pattern == 'N' || *pattern == 'H')
            APPEND(line.text, "%" PRId64, *pattern == 'N' ? side : larger(side / 256, 1));
        else
            APPEND(line.text, "%c", *pattern);
    APPEND(line.text, " fill=signed");
    return line;
}

// `*best` stays NULL if no backend has a kernel, or there is too little memory.
static assay_status find_fastest(burden *burden, int number, int64_t side, load **best, assay_error *error) {
    const session *session = burden->stage->session;
    for (const backend *backend = session->backends; backend < session->backends + session->backend_count; backend++) {
        load *made = NULL;
        assay_status status = load_case(burden->stage, line_of_side(cases[number].line, side).text, cases[number].name,
                                        backend, &made, error);
        TRY(keep_faster(burden, status == ASSAY_OUT_OF_MEMORY ? ASSAY_UNSUPPORTED : status, made, best, error));
    }
    return ASSAY_OK;
}

static assay_status add_case(burden *burden, int number, int64_t side, phrase *lacking, assay_error *error) {
    load *best = NULL;
    TRY(find_fastest(burden, number, side, &best, error));
    while (best && best->seconds > CASE_SECONDS && side > SMALLEST_SIDE) {
        load_free(best);
        best = NULL;
        side /= 2;
        TRY(find_fastest(burden, number, side, &best, error));
    }
    batch judged = {0};
    assay_status status = best ? load_judge(best, &judged, error) : ASSAY_UNSUPPORTED;
    if (status == ASSAY_OK && !judged.is_wrong) {
        admit(burden, best, CASE_SECONDS);
        burden->hottest = number == 0 ? best : burden->hottest;
        REPORT(.name = cases[number].name, .text = "judged right", .grade = GRADE_PASS,
               .note = phrase_of("%s; %s", best->name.text, line_of_side(cases[number].line, side).text).text);
        return ASSAY_OK;
    }
    APPEND(lacking->text, "%s%s", *lacking->text ? ", " : "", cases[number].name);
    if (status == ASSAY_OK && burden->mismatches < MOST_MISMATCHES)
        status = report_mismatch(burden, best, burden->stage->options.seed, "judged wrong", judged.damage.text, error);
    load_free(best);
    return status == ASSAY_UNSUPPORTED || status == ASSAY_OUT_OF_MEMORY ? ASSAY_OK : status;
}

// Adds a load that is the same on every backend. `*added` stays NULL if the device lacks it.
static assay_status add_probe(burden *burden, assay_status (*make)(stage_context *, load **, assay_error *),
                              load **added, assay_error *error) {
    load *made = NULL;
    assay_status status = make(burden->stage, &made, error);
    return keep_faster(burden, status, made, added, error);
}

assay_status burden_gather(burden *burden, assay_error *error) {
    int64_t side = product_side(burden->stage);
    load *sweeps = NULL;
    phrase lacking = {""};
    TRY(add_probe(burden, load_units, &burden->units, error));
    TRY(add_products(burden, error));
    TRY(add_probe(burden, load_sweeps, &sweeps, error));
    if (!sweeps)
        return ASSAY_UNSUPPORTED;
    admit(burden, sweeps, PACED_SECONDS);
    burden->pace.load_count = burden->count;
    // A processor needs no large matrices to be kept busy, and has the reference to run too.
    side = burden->stage->device->is_host ? larger(side / 4, SMALLEST_SIDE) : side;
    for (int number = 0; number < MOST_CASE_LOADS; number++)
        TRY(add_case(burden, number, side, &lacking, error));
    if (burden->units)
        admit(burden, burden->units, CASE_SECONDS);
    else
        APPEND(lacking.text, "%sone multiprocessor against the others", *lacking.text ? ", " : "");
    char names[ASSAY_COUNT(burden->loads) * 64] = "";
    for (int i = 0; i < burden->count; i++)
        APPEND(names, "%s%s", i ? ", " : "", burden->loads[i]->name.text);
    REPORT(.name = "loads", .text = names);
    if (*lacking.text)
        REPORT(.name = "loads left out", .text = lacking.text, .note = "no kernel here can run them, bit for bit");
    *error = NO_ERROR;
    return ASSAY_OK;
}

void burden_free(burden *burden) {
    for (int i = 0; i < burden->count; i++)
        if (burden->loads[i] != burden->units)
            load_free(burden->loads[i]);
    load_free(burden->units);
    free(burden->pace.laps);
}
