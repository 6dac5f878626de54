// The table of fills, and the writing of an input with one of them.
#include "cases/fill.h"

#include "cases/draw.h"

#define NOT_BOOL (ASSAY_ALL_DTYPES & ~ASSAY_ONLY(ASSAY_BOOL))

// In the order of assay_fill's bits.
static const struct {
    const char *name;
    unsigned dtypes; // those for which it shows something that the other fills do not
    draw_function *draw;
} fills[] = {
    {"signed", ASSAY_ALL_DTYPES, draw_signed},
    {"integers", ASSAY_FLOATS | ASSAY_QUANTISED, draw_integers},
    {"paired", ASSAY_HALVES, draw_paired},
    {"large", ASSAY_HALVES, draw_paired},
    {"offset", ASSAY_FLOATS, draw_offset},
    {"spread", ASSAY_FLOATS, draw_spread},
    {"wide", NOT_BOOL, draw_wide},
    {"every", NOT_BOOL, draw_every},
    {"halfway", NOT_BOOL, draw_halfway},
    {"negative", ASSAY_NUMBERS, draw_one_sign},
    {"positive", ASSAY_NUMBERS, draw_one_sign},
    {"ties", ASSAY_NUMBERS, draw_ties},
    {"peak", ASSAY_NUMBERS, draw_peak},
    {"trough", ASSAY_NUMBERS, draw_peak},
    {"special", ASSAY_ALL_DTYPES, draw_special},
    {"scaled", ASSAY_FLOATS, draw_scaled},
    {"constant", ASSAY_FLOATS, draw_constant},
    {"sharp", ASSAY_FLOATS, draw_signed},
    {"even", ASSAY_FLOATS, draw_signed},
    {"needle", ASSAY_FLOATS, draw_signed},
};

const char *fill_name(assay_fill fill) {
    return fills[__builtin_ctz(fill)].name;
}

assay_status fill_named(const char *name, assay_fill *fill, assay_error *error) {
    spelling spelling = {.word = name};
    for (int i = 0; i < ASSAY_COUNT(fills); i++) {
        *fill = 1U << i;
        if (strcmp(fills[i].name, name) == 0)
            return ASSAY_OK;
        spelling_offer(&spelling, fills[i].name);
    }
    return spelling_refuse(&spelling, "fill", error);
}

unsigned fills_of(const assay_op *op, assay_dtype dtype) {
    unsigned telling = 0;
    for (int i = 0; i < ASSAY_COUNT(fills); i++)
        telling |= fills[i].dtypes & ASSAY_ONLY(dtype) ? 1U << i : 0;
    return op->fills & telling ? op->fills & telling : ASSAY_FILL_SIGNED;
}

// A call that must be refused has no rows: its axes may be the very thing that is wrong.
static int row_axes(const test_case *parsed, int input) {
    return parsed->expect ? -1 : call_row_axes(&parsed->call, input);
}

static void find_rows(const test_case *parsed, int input, drawing *drawing) {
    const tensor *operand = &parsed->call.operands[input];
    int axes = row_axes(parsed, input);
    drawing->has_rows = axes >= 0;
    drawing->rows = drawing->length = 1;
    for (int axis = operand->rank - 1; axis >= 0; axis--) {
        bool along = axes >> axis & 1;
        if (!drawing->run_count || drawing->runs[drawing->run_count - 1].along != along) {
            drawing->runs[drawing->run_count].extent = 1;
            drawing->runs[drawing->run_count++].along = along;
        }
        drawing->runs[drawing->run_count - 1].extent *= operand->shape[axis];
        *(along ? &drawing->length : &drawing->rows) *= operand->shape[axis];
    }
    if (drawing->has_rows && op_input_count(parsed->call.op) > 1 && row_axes(parsed, !input) >= 0)
        drawing->factor = input == 0 ? 1 : 2;
}

int draw_count(const test_case *parsed) {
    const call *call = &parsed->call;
    drawing first = {0};
    find_rows(parsed, 0, &first);
    int64_t outputs = tensor_count(&call->operands[op_input_count(call->op)]), elements = 0, wanted = 4;
    for (int i = 0; i < op_input_count(call->op); i++)
        elements += call->operands[i].present ? tensor_count(&call->operands[i]) : 0;
    if (!outputs || !elements || !first.rows)
        return 1;
    if (first.has_rows && parsed->fill & (ASSAY_FILL_SPECIAL | ASSAY_FILL_PEAK | ASSAY_FILL_TROUGH | ASSAY_FILL_SCALED |
                                          ASSAY_FILL_CONSTANT)) {
        wanted = parsed->fill == ASSAY_FILL_SPECIAL ? SPECIAL_PATTERNS : ROW_PATTERNS;
        outputs = first.factor ? smaller(first.rows * 4, outputs) : first.rows;
    }
    double bytes = 0, flops = 0;
    call_cost(call, &bytes, &flops);
    return (int)fmax(1, fmin((double)divide_up(wanted, outputs), 0x1p21 / fmax((double)elements, flops / 16)));
}

static drawing drawing_of(const test_case *parsed, int input, int64_t seed, int draw) {
    const call *call = &parsed->call;
    const tensor *operand = &call->operands[input];
    drawing drawing = {.dtype = operand->dtype,
                       .result = call->operands[op_input_count(call->op)].dtype,
                       .format = assay_format_of(operand->dtype),
                       .fill = parsed->fill ? parsed->fill : ASSAY_FILL_SIGNED,
                       .input = input,
                       .draw = draw,
                       .row = -1,
                       .count = tensor_count(operand),
                       .index_extent = call_index_extent(call),
                       .summed = call->op->accuracy == ASSAY_SUM};
    find_rows(parsed, input, &drawing);
    uint64_t input_key = input < ASSAY_MAX_INPUTS ? (uint64_t)input : (uint64_t)input << 58;
    // With the size in the key, cases that follow each other do not start with the same values.
    drawing.key = (random_key){(uint64_t)seed, (uint64_t)drawing.count << 16 ^ (uint64_t)draw << 4 ^ input_key};
    drawing.shared = (random_key){(uint64_t)seed, (uint64_t)drawing.length << 16 ^ (uint64_t)draw << 4 ^ 15};
    drawing.scrambler = (uint64_t)random_coprime(random_words(drawing.shared, 0, 0).v[0], drawing.length);
    return drawing;
}

static draw_function *function_for(const test_case *parsed, const drawing *drawing) {
    const assay_op *op = parsed->call.op;
    if (op_operand(op, drawing->input)->roles & ASSAY_INDICES)
        return draw_index;
    if (drawing->dtype == ASSAY_BOOL)
        return draw_signed;
    // Beside the rows, a weight or a bias stays plain.
    if (op_has_rows(op) && !drawing->has_rows)
        return drawing->fill & (ASSAY_FILL_INTEGERS | ASSAY_FILL_PAIRED | ASSAY_FILL_LARGE | ASSAY_FILL_TIES)
                   ? draw_integers
                   : draw_signed;
    return drawing->fill == ASSAY_FILL_SPECIAL && drawing->has_rows ? draw_special_rows
                                                                    : fills[__builtin_ctz(drawing->fill)].draw;
}

// Whether a range of elements shares its memory with later ones, along an axis that has a stride of 0.
static bool is_overwritten(const DLTensor *view, int64_t first, int64_t last) {
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        int64_t extent = view->shape[axis];
        if (view->strides[axis] == 0 && first / extent == last / extent && last % extent < extent - 1)
            return true;
        first /= extent;
        last /= extent;
    }
    return false;
}

void fill_input(const test_case *parsed, int input, int64_t seed, int draw, const DLTensor *view) {
    enum { CHUNK = 1024 };
    const layout *layout = &parsed->layouts[input];
    drawing drawing = drawing_of(parsed, input, seed, draw);
    draw_function *function = function_for(parsed, &drawing);
    // Where elements share memory the last one wins, so they are written in order.
    bool shares_memory = tensor_may_overlap_itself(&parsed->call.operands[input]) ||
                         (is_nibble(drawing.dtype) && !assay_is_contiguous(view));
    bool parallel = drawing.count > PARALLEL_ELEMENTS && !shares_memory;
#pragma omp parallel for if (parallel) firstprivate(drawing)
    for (int64_t first = 0; first < drawing.count; first += CHUNK) {
        assay_value values[CHUNK];
        int64_t count = smaller(CHUNK, drawing.count - first);
        if (shares_memory && is_overwritten(view, first, first + count - 1))
            continue;
        // In a loop of their own, the multiplications of several counters overlap.
        for (int64_t i = 0; i < count; i += 4)
            memcpy(values + i, random_words(drawing.key, (uint64_t)(first + i) / 4, 0).v, 4 * sizeof *values);
        for (int64_t i = 0; i < count; i++)
            values[i] = layout->value_count ? layout->values[(first + i) % layout->value_count]
                                            : function(&drawing, first + i, (uint64_t)values[i].integer);
        assay_write(view, first, count, values);
    }
}
