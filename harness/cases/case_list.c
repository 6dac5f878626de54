// The cases of a run: each once, and only those that the filters choose.
#include "cases/suite.h"

#include <fnmatch.h>
#include <strings.h>

static const char *keep(case_list *list, const char *kind, const char *text, bool *added) {
    if (!list->texts)
        list->texts = json_pack("{s{}s{}}", "case", "other");
    json_t *set = json_object_get(list->texts, kind);
    *added = !json_object_get(set, text);
    if (*added && json_object_set_new_nocheck(set, text, json_null()))
        return NULL;
    return json_object_iter_key(json_object_iter_at(set, text));
}

const char *case_list_keep(case_list *list, const char *text, bool *added) {
    return keep(list, "other", text, added ? added : &(bool){false});
}

static float work_of(const test_case *parsed) {
    double bytes = 0, flops = 0;
    if (!parsed->expect)
        call_cost(&parsed->call, &bytes, &flops);
    for (int i = 0; i < op_operand_count(parsed->call.op); i++) {
        byte_range span;
        if (parsed->call.operands[i].present && tensor_span(&parsed->call.operands[i], &span))
            bytes = fmax(bytes, (double)(span.high - span.low));
    }
    return (float)fmax(bytes, flops / 16);
}

assay_status case_list_add(case_list *list, listed_case listed, const test_case *parsed, assay_error *error) {
    bool chosen = list->filter_count == 0;
    for (int i = 0; i < list->filter_count; i++)
        chosen |= fnmatch(list->filters[i], listed.name, FNM_CASEFOLD) == 0;
    bool is_hidden = op_named(list->ops, parsed->call.op->name) != parsed->call.op;
    if (!chosen || is_hidden)
        return ASSAY_OK;
    listed.name = keep(list, "case", listed.name, &chosen);
    if (!listed.name || !listed.path)
        return out_of_memory(error);
    if (!chosen)
        return ASSAY_OK;
    if (list->count == MAX_CASES)
        return assay_fail(error, ASSAY_BAD_INPUT, "the run has more cases than the limit of %d", MAX_CASES);
    if (list->count == list->capacity) {
        listed_case *grown = reallocarray(list->cases, (size_t)(2 * list->capacity + 64), sizeof *grown);
        if (!grown)
            return out_of_memory(error);
        list->cases = grown;
        list->capacity = 2 * list->capacity + 64;
    }
    listed.op = parsed->call.op;
    listed.timed = parsed->timed;
    listed.work = work_of(parsed);
    list->cases[list->count++] = listed;
    return ASSAY_OK;
}

assay_status case_list_add_generated(case_list *list, listed_case origin, const test_case *made, assay_error *error) {
    case_line canonical;
    case_print(made, &canonical);
    origin.name = canonical.text;
    origin.source = case_list_keep(list, origin.source, NULL);
    list->has_generated = true;
    return origin.source ? case_list_add(list, origin, made, error) : out_of_memory(error);
}

bool case_list_may_take(const case_list *list, const assay_op *op) {
    phrase start = phrase_of("%s ", op->name);
    bool may = list->filter_count == 0;
    for (int i = 0; i < list->filter_count; i++)
        may |=
            strncasecmp(list->filters[i], start.text,
                        (size_t)smaller((int64_t)strcspn(list->filters[i], "*?[\\"), (int64_t)strlen(start.text))) == 0;
    return may && op_named(list->ops, op->name) == op;
}

void case_list_free(case_list *list) {
    free(list->cases);
    json_decref(list->suites);
    json_decref(list->texts);
    json_decref(list->variables);
}
