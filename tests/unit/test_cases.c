// Seeded properties of case lines, layouts and fills.
#include "cases/fill.h"
#include "core/random.h"
#include <criterion/criterion.h>

static const op_set own_ops;

typedef struct dice {
    uint64_t seed, rolls;
} dice;

static int roll(dice *dice, int sides) {
    return (int)random_below(random_words((random_key){dice->seed, 0}, dice->rolls++, 0).v[0], sides);
}

static phrase random_layout(dice *dice, int rank) {
    int64_t order[ASSAY_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        int other = roll(dice, i + 1);
        order[i] = order[other];
        order[other] = roll(dice, 2) ? i : i - rank;
    }
    return phrase_of(":offset%d%s%s:pitch%d:step%d:rev%s", roll(dice, 3), roll(dice, 3) ? "" : ":t",
                     roll(dice, 2) ? "" : phrase_of(":perm%s", list_phrase(rank, order).text).text, roll(dice, 3),
                     1 + roll(dice, 2), list_phrase(roll(dice, rank + 1), order).text);
}

// A valid case with random layouts, and the same case with none.
static void random_case(dice *dice, test_case *laid_out, test_case *dense) {
    static const char *const ops[] = {"neg", "sum", "max", "softmax", "transpose", "pad"};
    static const char *const attributes[] = {"", "axes=-1 keepdims=true", "axes=0 keepdims", "axis=0",
                                             "", "before=1 value=0.1"};
    int op = roll(dice, ASSAY_COUNT(ops)), rank = 1 + roll(dice, 5);
    int64_t shape[ASSAY_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = 1 + roll(dice, 5);
    phrase start = phrase_of("%s %s %s fill=%s x=%s", ops[op], dtype_name(roll(dice, 4)), attributes[op],
                             fill_name(1U << roll(dice, 15)), shape_phrase(rank, shape).text);
    phrase line = phrase_of("%s%s out=%s", start.text, random_layout(dice, rank).text, random_layout(dice, rank).text);
    assay_error error = NO_ERROR;
    cr_assert_eq(case_parse(&own_ops, line.text, laid_out, &error), ASSAY_OK, "%s: %s", line.text, error.detail);
    cr_assert_eq(case_validate(laid_out, &error), ASSAY_OK, "%s: %s", line.text, error.detail);
    cr_assert_eq(case_parse(&own_ops, start.text, dense, &error), ASSAY_OK);
}

Test(cases, a_printed_case_reads_back_to_itself) {
    dice dice = {.seed = 1};
    for (int round = 0; round < 5000; round++) {
        test_case first, second;
        case_line printed, again;
        assay_error error = NO_ERROR;
        random_case(&dice, &first, &second);
        case_print(&first, &printed);
        cr_assert_eq(case_parse(&own_ops, printed.text, &second, &error), ASSAY_OK, "%s: %s", printed.text,
                     error.detail);
        case_print(&second, &again);
        cr_assert_str_eq(printed.text, again.text);
        for (int i = 0; i < 2; i++)
            cr_assert(tensor_same_place(&first.call.operands[i], &second.call.operands[i]), "%s", printed.text);
    }
}

// Draws an input into memory of its own, which the caller frees.
static char *drawn(const test_case *parsed, int input, int64_t seed, DLTensor *view) {
    const tensor *operand = &parsed->call.operands[input];
    byte_range span;
    cr_assert(tensor_span(operand, &span) && span.low >= 0);
    char *memory = calloc((size_t)span.high + 1, 1);
    *view = tensor_view(operand, memory + operand->start);
    fill_input(parsed, input, seed, 0, view);
    return memory;
}

Test(cases, any_layout_is_drawn_the_dense_values) {
    dice dice = {.seed = 2};
    for (int round = 0; round < 2000; round++) {
        test_case laid_out, dense;
        DLTensor views[2];
        random_case(&dice, &laid_out, &dense);
        char *memory[] = {drawn(&laid_out, 0, round, &views[0]), drawn(&dense, 0, round, &views[1])};
        cr_assert_eq(first_difference(&views[0], &views[1]), -1);
        free(memory[0]);
        free(memory[1]);
    }
}

static void parse(const char *line, test_case *parsed) {
    assay_error error = NO_ERROR;
    cr_assert_eq(case_parse(&own_ops, line, parsed, &error), ASSAY_OK, "%s", error.detail);
}

Test(cases, a_repeated_element_has_the_last_of_its_dense_values) {
    test_case repeated, dense;
    parse("sum f32 x=3x500x700:strides(700,0,1) axes=1 fill=special", &repeated);
    parse("sum f32 x=3x500x700 axes=1 fill=special", &dense);
    DLTensor views[2];
    char *memory[] = {drawn(&repeated, 0, 1, &views[0]), drawn(&dense, 0, 1, &views[1])};
    size_t row = 700 * sizeof(float);
    for (size_t outer = 0; outer < 3; outer++)
        cr_assert_arr_eq(memory[0] + outer * row, memory[1] + (outer * 500 + 499) * row, row);
    free(memory[0]);
    free(memory[1]);
}

Test(cases, the_quick_codes_of_halves_are_the_general_ones) {
    for (assay_dtype dtype = ASSAY_F16; dtype <= ASSAY_BF16; dtype++)
        for (unsigned code = 0; code < 0xffff; code++) {
            double value = assay_decode(dtype, code), tie = (value + assay_decode(dtype, code + 1)) / 2;
            cr_assert(assay_bits_of(assay_decode_half(dtype, code)) == assay_bits_of(value), "%x", code);
            const double reals[] = {value, tie, nextafter(tie, 0), nextafter(tie, 2 * tie), 1.001 * value};
            for (int i = 0; i < ASSAY_COUNT(reals); i++)
                if (assay_encode_half(dtype, reals[i]) != assay_encode(dtype, reals[i]))
                    cr_assert_fail("%a", reals[i]);
        }
}

Test(cases, modifiers_give_the_documented_strides) {
    static const struct {
        const char *line;
        int64_t strides[3], start;
    } examples[] = {
        {"neg f32 x=2x3x4", {12, 4, 1}, 0},
        {"neg f32 x=2x3x4:t", {12, 1, 3}, 0},
        {"neg f32 x=2x3x4:perm(2,0,1)", {3, 1, 6}, 0},
        {"neg f32 x=2x3x4:pitch3", {21, 7, 1}, 0},
        {"neg f32 x=2x3x4:step2:offset5", {24, 8, 2}, 20},
        {"neg f32 x=2x3x4:rev(1)", {12, -4, 1}, 32},
        {"neg f64 x=2x3x4:strides(0,-1,3)", {0, -1, 3}, 16},
    };
    for (int i = 0; i < ASSAY_COUNT(examples); i++) {
        test_case parsed;
        parse(examples[i].line, &parsed);
        cr_assert_arr_eq(parsed.call.operands[0].strides, examples[i].strides, sizeof examples[i].strides, "%s",
                         examples[i].line);
        cr_assert_eq(parsed.call.operands[0].start, examples[i].start, "%s", examples[i].line);
    }
}

Test(fills, paired_terms_cancel_but_for_eight) {
    for (int64_t length = 9; length < 3000; length += length / 2) {
        test_case parsed;
        DLTensor a, b;
        parse(phrase_of("matmul bf16 a=%" PRId64 " b=%" PRId64 " fill=paired", length, length).text, &parsed);
        char *memory[] = {drawn(&parsed, 0, 1, &a), drawn(&parsed, 1, 1, &b)};
        int balance[17] = {0}, unpaired = 0;
        for (int64_t i = 0; i < length; i++) {
            assay_value left = {0}, right = {0};
            assay_read(&a, i, 1, &left);
            assay_read(&b, i, 1, &right);
            balance[(int)fabs(left.real * right.real)] += left.real * right.real > 0 ? 1 : -1;
        }
        for (int magnitude = 0; magnitude <= 16; magnitude++)
            unpaired += abs(balance[magnitude]);
        cr_assert(unpaired <= 8 && balance[0] == 0);
        free(memory[0]);
        free(memory[1]);
    }
}

// A stored seed must go on meaning the same inputs. A new way to draw needs a new fill.
Test(fills, what_they_draw_never_changes) {
    static const char *const lines[] = {"sum %s x=15x21 axes=1", "cast %s x=300 to=bf16", "matmul %s a=5x20 b=20x6",
                                        "scatter_add %s x=7 index=40 updates=40"};
    uint64_t hash = HASH_START;
    for (int i = 0; i < ASSAY_COUNT(lines) * 6 * 15; i++) {
        test_case parsed;
        parse(phrase_of(lines[i / 90], dtype_name(i / 15 % 6)).text, &parsed);
        parsed.fill = 1U << i % 15;
        for (int input = 0; input < op_input_count(parsed.call.op); input++) {
            DLTensor view;
            char *memory = drawn(&parsed, input, DEFAULT_SEED, &view);
            hash = hash_bytes(hash, memory, (size_t)(assay_element_count(&view) * assay_element_bytes(&view)));
            free(memory);
        }
    }
    cr_assert_eq(hash, UINT64_C(0xb43a6b8f6236df0c), "%" PRIx64, hash);
}

Test(cases, elements_of_four_bits_are_packed) {
    DLDataType nibble = {kDLInt, 4, 1};
    cr_assert_eq(assay_bytes_of(nibble, 0), 0);
    cr_assert_eq(assay_bytes_of(nibble, 7), 4);
    cr_assert_eq(assay_bytes_of(nibble, INT64_MAX), INT64_MAX / 2 + 1);
    cr_assert_eq(assay_bytes_of(assay_format_of(ASSAY_F16)->dlpack, 9), 18);
}
