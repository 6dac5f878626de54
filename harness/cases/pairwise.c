// A seeded sample of a product in which every choice of one factor meets every choice of each other. It is greedy:
// each combination starts from a pair that is still missing, and each other factor adds as many more as it can.
#include "cases/pairwise.h"

typedef struct coverage {
    int factors;
    const int64_t *sizes;
    int64_t first[MAX_FACTORS][MAX_FACTORS]; // where the flags of two factors start in `met`
    bool *met;
    random_key key;
    uint64_t draws;
} coverage;

static int64_t draw_below(coverage *coverage, int64_t limit) {
    return random_below(random_words(coverage->key, coverage->draws++, 0).v[0], limit);
}

static bool *met(const coverage *coverage, int a, int64_t a_pick, int b, int64_t b_pick) {
    return coverage->met + (a < b ? coverage->first[a][b] + a_pick * coverage->sizes[b] + b_pick
                                  : coverage->first[b][a] + b_pick * coverage->sizes[a] + a_pick);
}

// Looks at a bounded number of choices from a random one on, so that a long range costs no more than a short one.
static int64_t best_pick(coverage *coverage, int factor, const int64_t *picks) {
    int64_t size = coverage->sizes[factor], start = draw_below(coverage, size), best = start;
    int best_gain = -1;
    for (int64_t i = 0; i < smaller(size, 64); i++) {
        int gain = 0;
        for (int other = 0; other < coverage->factors; other++)
            gain += picks[other] >= 0 && !*met(coverage, factor, (start + i) % size, other, picks[other]);
        if (gain > best_gain) {
            best_gain = gain;
            best = (start + i) % size;
        }
    }
    return best;
}

// Picks for every factor that has -1, and notes the pairs that this makes.
static void complete(coverage *coverage, int64_t *picks) {
    int start = (int)draw_below(coverage, coverage->factors);
    for (int i = 0; i < coverage->factors; i++) {
        int factor = (start + i) % coverage->factors;
        if (picks[factor] < 0)
            picks[factor] = best_pick(coverage, factor, picks);
    }
    for (int a = 0; a < coverage->factors; a++)
        for (int b = a + 1; b < coverage->factors; b++)
            *met(coverage, a, picks[a], b, picks[b]) = true;
}

static assay_status cover_two(coverage *coverage, int a, int b, int64_t *count, pick_visitor *visit, void *context,
                              assay_error *error) {
    for (int64_t pair = 0; pair < coverage->sizes[a] * coverage->sizes[b]; pair++) {
        int64_t picks[MAX_FACTORS];
        memset(picks, -1, sizeof picks);
        picks[a] = pair / coverage->sizes[b];
        picks[b] = pair % coverage->sizes[b];
        if (*met(coverage, a, picks[a], b, picks[b]))
            continue;
        complete(coverage, picks);
        ++*count;
        TRY(visit(picks, context, error));
    }
    return ASSAY_OK;
}

static assay_status cover(coverage *coverage, int64_t *count, pick_visitor *visit, void *context, assay_error *error) {
    // The largest factors go first: their pairs decide the sample's size, and the others' fit in beside them.
    int order[MAX_FACTORS] = {0};
    for (int i = 0; i < coverage->factors; i++) {
        int place = i;
        for (; place > 0 && coverage->sizes[order[place - 1]] < coverage->sizes[i]; place--)
            order[place] = order[place - 1];
        order[place] = i;
    }
    for (int b = 1; b < coverage->factors; b++)
        for (int a = 0; a < b; a++)
            TRY(cover_two(coverage, order[a], order[b], count, visit, context, error));
    return ASSAY_OK;
}

static assay_status draw_sample(coverage *coverage, const sample *sample, pick_visitor *visit, void *context,
                                assay_error *error) {
    int64_t count = 0;
    if (sample->covers_pairs)
        TRY(cover(coverage, &count, visit, context, error));
    for (; count < sample->at_least; count++) {
        int64_t picks[MAX_FACTORS];
        for (int i = 0; i < coverage->factors; i++)
            picks[i] = draw_below(coverage, coverage->sizes[i]);
        TRY(visit(picks, context, error));
    }
    return ASSAY_OK;
}

assay_status sample_pairwise(const sample *sample, int factors, const int64_t *sizes, pick_visitor *visit,
                             void *context, assay_error *error) {
    // With fewer than two factors there are no pairs, so factors of one choice make up the number.
    int64_t padded[MAX_FACTORS] = {1, 1}, pairs = 0;
    memcpy(padded, sizes, (size_t)factors * sizeof *sizes);
    coverage coverage = {.factors = (int)larger(factors, 2), .sizes = padded, .key = sample->key};
    for (int a = 0; sample->covers_pairs && a < coverage.factors; a++)
        for (int b = a + 1; b < coverage.factors; b++) {
            coverage.first[a][b] = pairs;
            pairs += padded[a] * padded[b];
        }
    if (pairs > MAX_PAIRS || sample->at_least > MAX_PAIRS)
        return assay_fail(error, ASSAY_BAD_INPUT, "the sample is past the limit of %d pairs or lines; split the line",
                          MAX_PAIRS);
    coverage.met = calloc((size_t)pairs + 1, sizeof *coverage.met);
    assay_status status = coverage.met ? draw_sample(&coverage, sample, visit, context, error) : out_of_memory(error);
    free(coverage.met);
    return status;
}
