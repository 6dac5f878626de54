// Attention of packed queries on a cache of pages: its tables, how they are drawn, and its cost.
#include "ops/attention.h"
#include "ops/offsets.h"
#include "ops/rewrite.h"

key_range keys_of_token(const assay_call *call, int64_t token) {
    int64_t sequence = group_of_row(call->inputs[STARTS], token);
    int64_t length = element_of(call->inputs[LENGTHS], sequence).integer;
    return keys_at_position(call, length - (element_of(call->inputs[STARTS], sequence + 1).integer - token), length);
}

int64_t page_of_key(const assay_call *call, int64_t sequence, int64_t key) {
    const DLTensor *pages = call->inputs[PAGES];
    int64_t entry = key / call->inputs[KEYS]->shape[1];
    return ((const int32_t *)pages->data)[sequence * pages->strides[0] + entry * pages->strides[1]];
}

// The most keys that a sequence can have.
static int64_t capacity_of(const assay_call *call) {
    return (int64_t)fmin((double)call->inputs[PAGES]->shape[1] * (double)call->inputs[KEYS]->shape[1], INT32_MAX);
}

// Entries past a sequence's length may hold anything.
static assay_status validate_pages(const assay_call *call, int64_t sequence, int64_t length, assay_error *error) {
    const int64_t *k = call->inputs[KEYS]->shape;
    for (int64_t key = 0; key < length; key += k[1]) {
        int64_t page = page_of_key(call, sequence, key);
        if (page < 0 || page >= k[0])
            return assay_refuse(error, ASSAY_INDEX_OUT_OF_RANGE, "pages that the cache has",
                                phrase_of("pages from 0 to %" PRId64, k[0] - 1).text,
                                "pages[%" PRId64 ",%" PRId64 "] is %" PRId64, sequence, key / k[1], page);
    }
    return ASSAY_OK;
}

static assay_status validate_tables(const assay_call *call, assay_error *error) {
    const DLTensor *lengths = call->inputs[LENGTHS];
    int64_t capacity = capacity_of(call);
    for (int64_t sequence = 0; sequence < lengths->shape[0]; sequence++) {
        int64_t length = lengths->data ? element_of(lengths, sequence).integer : capacity;
        if (length < 0 || length > capacity)
            return assay_refuse(error, ASSAY_INDEX_OUT_OF_RANGE, "lengths that fit in a row of pages",
                                phrase_of("lengths from 0 to %" PRId64, capacity).text,
                                "lengths[%" PRId64 "] is %" PRId64, sequence, length);
        if (call->inputs[PAGES]->data)
            TRY(validate_pages(call, sequence, length, error));
    }
    return validate_offsets(call->inputs[STARTS], call->inputs[QUERIES]->shape[0], error);
}

// The entries name each page once, in a scattered order, and from then on sequences share pages.
static double scattered_page(const filling *self, int64_t row, int64_t column, double value) {
    (void)value;
    int64_t pages = smaller(self->call->inputs[KEYS]->shape[0], INT32_MAX);
    int64_t entry = column * self->call->inputs[PAGES]->shape[0] + row + random_below(bits_at(self, -1, 0), pages);
    return (double)(entry % pages * random_coprime(bits_at(self, -1, 1), pages) % pages);
}

// Two neighbours together fill a row of pages, so that every draw is the same work. A last one alone ends in its last
// page. No sequence is shorter than its own queries, or longer than the cache.
static double ragged_length(const filling *self, int64_t row, int64_t sequence, double value) {
    (void)row, (void)value;
    const DLTensor *const *inputs = self->call->inputs;
    int64_t capacity = smaller(capacity_of(self->call), inputs[KEYS]->shape[0] * inputs[KEYS]->shape[1]);
    bool is_alone = sequence % 2 == 0 && sequence + 1 == inputs[LENGTHS]->shape[0];
    int64_t spare = random_below(bits_at(self, -2, sequence / 2),
                                 is_alone ? smaller(inputs[KEYS]->shape[1], capacity) : capacity + 1);
    int64_t queries = element_of(inputs[STARTS], sequence + 1).integer - element_of(inputs[STARTS], sequence).integer;
    return (double)larger(sequence % 2 ? spare : capacity - spare, smaller(queries, capacity));
}

static double own_column(const filling *self, int64_t row, int64_t column, double value) {
    (void)self, (void)row, (void)value;
    return (double)column;
}

// With as many queries as sequences it is a step of decoding, in which each has one.
static assay_status draw_tables(const assay_call *call, uint64_t seed, assay_error *error) {
    (void)error;
    filling self = {.call = call, .key = {seed, PAGES}};
    int64_t tokens = call->inputs[QUERIES]->shape[0];
    if (tokens == call->inputs[LENGTHS]->shape[0])
        rewrite(&self, call->inputs[STARTS], own_column);
    else
        draw_offsets(call->inputs[STARTS], tokens, seed);
    rewrite(&self, call->inputs[LENGTHS], ragged_length);
    rewrite(&self, call->inputs[PAGES], scattered_page);
    return ASSAY_OK;
}

// Only the keys that some query sees are read. Until the tables are drawn, every row of pages counts as full.
static void cost_of_paged_attention(const assay_call *call, double *bytes, double *flops) {
    const DLTensor *k = call->inputs[KEYS], *starts = call->inputs[STARTS];
    const int64_t *q = call->inputs[QUERIES]->shape;
    double pairs = (double)q[0] * (double)capacity_of(call), slots = (double)k->shape[0] * (double)k->shape[1];
    if (starts->data) {
        double read = pairs = 0;
        for (int64_t token = 0, end = 0; token < q[0]; token++) {
            key_range keys = keys_of_token(call, token);
            bool is_first = element_of(starts, group_of_row(starts, token)).integer == token;
            pairs += (double)(keys.end - keys.first);
            read += (double)(keys.end - (is_first ? keys.first : end));
            end = keys.end;
        }
        *bytes -= 2 * fmax(slots - read, 0) * (double)assay_bytes_of(k->dtype, k->shape[2] * k->shape[3]);
    }
    *flops = 4 * pairs * (double)q[1] * (double)q[2];
}

static const assay_op ops[] = {
    {
        ATTENTION("paged_attention"),
        .inputs = {{.name = "q"},
                   {.name = "k"},
                   {.name = "v"},
                   I32_TABLE("pages"),
                   I32_TABLE("lengths"),
                   I32_TABLE("starts")},
        .outputs = {ATTENTION_OUTPUTS},
        .attributes = {SCALE_AND_CAUSAL, WINDOW_AND_SOFTCAP},
        .dtypes = ASSAY_FLOATS,
        .signature = "q=Nx(G*R)xD k=PxLxGxD v=PxLxGxD pages=BxM lengths=B starts=(B+1) -> out=Nx(G*R)xD lse=Nx(G*R); "
                     "B>=1; P>=1; L>=1; N<=2147483647; " ANY_ATTENTION_CLAUSES
                     "; B M from (1,2,2,3,4,5); L from (1,4,16,16,32,64)",
        .infer = infer_any_attention,
        .cost = cost_of_paged_attention,
        .bounds = {&bound_of_attention, &bound_of_lse},
        .draw = draw_tables,
        .validate_values = validate_tables,
        .finish_fill = finish_paged_fill,
        .rotates_floats = true,
        .example = "q=5x4x8 k=8x4x2x8 v=8x4x2x8 pages=2x3 lengths=2 starts=3 causal",
    },
};

const op_table paged_attention_ops = {.ops = ops, .count = ASSAY_COUNT(ops), .is_newer = true};
