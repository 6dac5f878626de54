// The fills of attention. No bound on random data shows one lost key in thousands, so these do.
#include "ops/attention.h"

#include "core/tensor.h"
#include "ops/offsets.h"
#include "ops/rewrite.h"

enum { SHARPNESS = 16, NEEDLE_SCORE = 16, LONGEST_PAIRING = 14 };

// The rules see k and v with their keys on axis 2. For a cache, a page then stands where a batch does.
typedef struct cache_view {
    DLTensor tensor;
    int64_t shape[4], strides[4];
} cache_view;

static void view_by_head(const DLTensor *cache, cache_view *view) {
    *view = (cache_view){*cache,
                         {cache->shape[0], cache->shape[2], cache->shape[1], cache->shape[3]},
                         {cache->strides[0], cache->strides[2], cache->strides[1], cache->strides[3]}};
    view->tensor.shape = view->shape;
    view->tensor.strides = view->strides;
}

static const int64_t *shape_of_keys(const filling *self) {
    return ((const DLTensor *)self->data)->shape;
}

static double sign_at(const filling *self, int64_t row, int64_t column) {
    return bits_at(self, row, column) & 1 ? -1 : 1;
}

static double sharp_query(const filling *self, int64_t row, int64_t column, double value) {
    (void)value;
    return SHARPNESS * (double)(int64_t)bits_at(self, row, column) * 0x1p-63;
}

static double hiding_mask(const filling *self, int64_t row, int64_t column, double value) {
    return bits_at(self, ~row, column) % 4 ? value : -INFINITY;
}

static double zero(const filling *self, int64_t row, int64_t column, double value) {
    (void)self, (void)row, (void)column, (void)value;
    return 0;
}

// A column's keys cancel in pairs that lie a power of two apart. Near pairs keep every prefix small, so that one lost
// key shows under a causal mask, and far ones show a lost block.
static double paired_value(const filling *self, int64_t row, int64_t column, double value) {
    (void)value;
    int64_t keys = shape_of_keys(self)[2], key = row % keys;
    int powers = (int)smaller(64 - __builtin_clzll((uint64_t)keys), LONGEST_PAIRING);
    int64_t distance =
        INT64_C(1) << (column % 2 ? (column / 2 + row / keys + (int64_t)(self->key.seed % 16)) % powers : 0);
    uint64_t bits = bits_at(self, row - (key & distance), column);
    return (double)(1 + (bits >> 62)) * ((bits & 1) == !(key & distance) ? -1 : 1);
}

static double key_code(const filling *self, int64_t row, int64_t column, double value) {
    (void)value;
    return sign_at(self, row, column);
}

// In turn: the last key that the query may see, the first after that, the first that it may see, and the one before.
static int64_t needle_key(const filling *self, int64_t row, int64_t turn, key_range seen, int64_t keys) {
    const int64_t targets[] = {seen.end - 1, seen.end, seen.first, seen.first - 1};
    int64_t target = targets[((uint64_t)turn + self->key.seed) % 4];
    return target >= 0 && target < keys ? target : random_below(bits_at(self, ~row, 0), keys);
}

static double needle_element(const filling *self, int64_t row_of_key, int64_t column) {
    double size =
        NEEDLE_SCORE / (double)shape_of_keys(self)[3] / fmax(fabs(assay_real_of(self->call, "scale")), 0x1p-10);
    return size * sign_at(self, row_of_key, column);
}

static double needle_query(const filling *self, int64_t row, int64_t column, double value) {
    const int64_t *q = self->call->inputs[QUERIES]->shape, *k = shape_of_keys(self);
    int64_t head = row / q[2], query = row % q[2];
    int64_t key = needle_key(self, row, query + head, keys_of_query(self->call, query), k[2]);
    return k[2] ? needle_element(self, head / (q[1] / k[1]) * k[2] + key, column) : value;
}

static double paged_needle_query(const filling *self, int64_t row, int64_t column, double value) {
    const DLTensor *const *inputs = self->call->inputs;
    const int64_t *q = inputs[QUERIES]->shape, *k = shape_of_keys(self);
    int64_t token = row / q[1], head = row % q[1], sequence = group_of_row(inputs[STARTS], token);
    int64_t length = element_of(inputs[LENGTHS], sequence).integer;
    if (length == 0)
        return value;
    int64_t key = needle_key(self, row, token + head, keys_of_token(self->call, token), length);
    int64_t key_head = page_of_key(self->call, sequence, key) * k[1] + head / (q[1] / k[1]);
    return needle_element(self, key_head * k[2] + key % k[2], column);
}

static void rewrite_operands(const filling *self, const DLTensor *k, const DLTensor *v, element_rule *needle) {
    const DLTensor *q = self->call->inputs[QUERIES];
    if (self->fill == ASSAY_FILL_SHARP)
        rewrite(self, q, sharp_query);
    if (self->fill == ASSAY_FILL_EVEN) {
        rewrite(self, q, zero);
        rewrite(self, v, paired_value);
    }
    if (self->fill == ASSAY_FILL_NEEDLE) {
        rewrite(self, q, needle);
        rewrite(self, k, key_code);
    }
}

void finish_attention_fill(const assay_call *call, assay_fill fill, uint64_t seed) {
    const DLTensor *mask = call->inputs[MASK];
    filling self = {call, fill, {seed, fill}, call->inputs[KEYS]};
    rewrite_operands(&self, call->inputs[KEYS], call->inputs[VALUES], needle_query);
    if (!mask || assay_dtype_of(mask) == ASSAY_BOOL)
        return;
    if (fill == ASSAY_FILL_EVEN)
        rewrite(&self, mask, zero);
    if (fill & (ASSAY_FILL_SHARP | ASSAY_FILL_EVEN | ASSAY_FILL_NEEDLE))
        rewrite(&self, mask, hiding_mask);
}

// Writes NaN to the slots of each page from its count of live ones on, unless those share memory with live ones.
static void spoil_dead_slots(const DLTensor *cache, const int64_t *live) {
    if (!cache->strides[0] || !cache->strides[1])
        return;
    assay_value nans[256];
    for (int i = 0; i < ASSAY_COUNT(nans); i++)
        nans[i].real = NAN;
    int64_t slot_size = cache->shape[2] * cache->shape[3], page_size = cache->shape[1] * slot_size;
#pragma omp parallel for if (assay_element_count(cache) > PARALLEL_ELEMENTS)
    for (int64_t page = 0; page < cache->shape[0]; page++)
        for (int64_t i = live[page] * slot_size; i < page_size; i += ASSAY_COUNT(nans))
            assay_write(cache, page * page_size + i, smaller(ASSAY_COUNT(nans), page_size - i), nans);
}

void finish_paged_fill(const assay_call *call, assay_fill fill, uint64_t seed) {
    cache_view k, v;
    view_by_head(call->inputs[KEYS], &k);
    view_by_head(call->inputs[VALUES], &v);
    rewrite_operands(&(filling){call, fill, {seed, fill}, &k.tensor}, &k.tensor, &v.tensor, paged_needle_query);

    int64_t page_size = k.shape[2], *live = calloc((size_t)k.shape[0], sizeof *live);
    if (!live)
        return;
    for (int64_t sequence = 0; sequence < call->inputs[LENGTHS]->shape[0]; sequence++)
        for (int64_t key = 0, length = element_of(call->inputs[LENGTHS], sequence).integer; key < length;
             key += page_size) {
            int64_t page = page_of_key(call, sequence, key);
            live[page] = larger(live[page], smaller(length - key, page_size));
        }
    spoil_dead_slots(call->inputs[KEYS], live);
    spoil_dead_slots(call->inputs[VALUES], live);
    free(live);
}
