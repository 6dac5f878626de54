// Holds a call's inputs against its op's signature, and works out the outputs.
#include "ops/shape_rule.h"

#include <inttypes.h>

typedef struct matching {
    const assay_op *op;
    const assay_call *call;
    signature signature;
    bindings bindings;
    formula_scope scope;
    int first_axes[MAX_INPUTS][ASSAY_MAX_RANK + 3]; // of each term of each input, and then the rank
} matching;

static bool is_extent(long double number) {
    return number >= 0 && number <= INT64_MAX && number == floorl(number);
}

bool pattern_evaluate(const shape_pattern *pattern, const formula_scope *scope, assay_shape *shape) {
    shape->rank = 0;
    for (const snippet *term = pattern->terms; term < pattern->terms + pattern->term_count; term++) {
        assay_shape single = {.rank = 1};
        const assay_shape *axes = is_group(*term) ? group_named(scope->bindings, *term) : &single;
        if (!is_group(*term)) {
            formula_value value = formula_evaluate(*term, scope);
            if (value.unknown.length || !is_extent(value.number))
                return false;
            single.extent[0] = (int64_t)value.number;
        }
        if (!axes || shape->rank + axes->rank > ASSAY_MAX_RANK)
            return false;
        for (int axis = 0; axis < axes->rank; axis++)
            shape->extent[shape->rank++] = axes->extent[axis];
    }
    return true;
}

bool condition_holds(snippet condition, formula_scope scope) {
    int entries = 1;
    for (int i = 0; i < scope.call->attribute_count; i++)
        entries = (int)larger(entries, scope.call->attributes[i]->count);
    for (scope.entry = 0; scope.entry < entries; scope.entry++) {
        formula_value value = condition_evaluate(condition, &scope);
        if (!value.unknown.length && value.number == 0)
            return false;
    }
    return true;
}

static bool broadcasts(const matching *self, snippet term) {
    return self->op->broadcasts && same_snippet(term, (snippet){"[...]", 5});
}

static bool is_row_name(const signature *signature, snippet term) {
    for (int i = 0; i < signature->row_name_count; i++)
        if (same_snippet(signature->row_names[i], term))
            return true;
    return false;
}

// "N is 16, K is 3"
static phrase extents_phrase(const bindings *bindings) {
    phrase made = {""};
    for (int i = 0; i < bindings->extent_count; i++)
        APPEND(made.text, "%s%.*s is %" PRId64, i ? ", " : "", bindings->extents[i].name.length,
               bindings->extents[i].name.text, bindings->extents[i].value);
    return made;
}

static assay_status refuse_input(const matching *self, int input, const char *detail, assay_error *error) {
    const shape_pattern *pattern = &self->signature.shapes[input];
    const char *name = op_operand(self->op, input)->name;
    assay_shape wanted;
    phrase suggestion = pattern_evaluate(pattern, &self->scope, &wanted)
                            ? phrase_of("%s=%s", name, shape_phrase(wanted.rank, wanted.extent).text)
                            : phrase_of("%s", self->op->example ? self->op->example : "");
    return assay_refuse(error, ASSAY_DIMENSION_CONSTRAINT_VIOLATED,
                        phrase_of("%s to be %.*s%s%s", name, pattern->whole.length, pattern->whole.text,
                                  self->bindings.extent_count ? ", where " : "", extents_phrase(&self->bindings).text)
                            .text,
                        suggestion.text, "%s", detail);
}

// Shares the input's axes out among its terms. Where two groups are open, the attribute `axis` is the axis after the
// first.
static assay_status place_terms(matching *self, int input, assay_error *error) {
    const shape_pattern *pattern = &self->signature.shapes[input];
    const DLTensor *operand = self->call->inputs[input];
    int lengths[ASSAY_COUNT(pattern->terms)], open[2] = {-1, -1}, fixed = 0;
    for (int i = 0; i < pattern->term_count; i++) {
        snippet term = pattern->terms[i];
        const assay_shape *known =
            is_group(term) && !broadcasts(self, term) ? group_named(&self->bindings, term) : NULL;
        lengths[i] = known ? known->rank : !is_group(term);
        fixed += lengths[i];
        if (is_group(term) && !known)
            open[open[0] >= 0] = i;
    }
    int spare = operand->ndim - fixed;
    if (open[1] >= 0) {
        int64_t axis = assay_integer_of(self->call, "axis", 0);
        bool reduces = is_row_name(&self->signature, pattern->terms[open[0] + 1]);
        TRY(require_axis(axis, operand->ndim,
                         reduces ? ASSAY_REDUCTION_AXIS_INVALID : ASSAY_DIMENSION_CONSTRAINT_VIOLATED, error));
        lengths[open[0]] = (int)larger(assay_from_end(axis, operand->ndim) - open[0], 0);
        lengths[open[1]] = spare -= lengths[open[0]];
    } else if (open[0] >= 0) {
        lengths[open[0]] = spare;
    }
    if (spare < 0 || (spare > 0 && open[0] < 0))
        return require_rank(op_operand(self->op, input)->name, operand, operand->ndim - spare,
                            open[0] < 0 ? fixed : ASSAY_MAX_RANK, error);
    self->first_axes[input][0] = 0;
    for (int i = 0; i < pattern->term_count; i++)
        self->first_axes[input][i + 1] = self->first_axes[input][i] + lengths[i];
    return ASSAY_OK;
}

static assay_status match_group(matching *self, int input, int term, assay_error *error) {
    const shape_pattern *pattern = &self->signature.shapes[input];
    DLTensor part = *self->call->inputs[input];
    part.shape += self->first_axes[input][term];
    part.ndim = self->first_axes[input][term + 1] - self->first_axes[input][term];
    assay_shape *known = group_named(&self->bindings, pattern->terms[term]), own;
    shape_like(&own, &part);
    if (!known) {
        bind_group(&self->bindings, pattern->terms[term], &own);
        return ASSAY_OK;
    }
    if (broadcasts(self, pattern->terms[term])) {
        bool is_elementwise = pattern->term_count == 1 && own.rank == known->rank;
        return broadcast_into(known, op_operand(self->op, input)->name, &part, part.ndim,
                              is_elementwise ? ASSAY_ELEMENTWISE_MISMATCH : ASSAY_BROADCAST_INCOMPATIBLE, error);
    }
    if (memcmp(own.extent, known->extent, (size_t)own.rank * sizeof *own.extent) == 0)
        return ASSAY_OK;
    return refuse_input(self, input,
                        phrase_of("%s is not %s", shape_phrase(own.rank, own.extent).text,
                                  shape_phrase(known->rank, known->extent).text)
                            .text,
                        error);
}

static long double value_with(matching *self, snippet formula, snippet unknown, int64_t value) {
    bind_extent(&self->bindings, unknown, value);
    return formula_evaluate(formula, &self->scope).number;
}

// Gives a formula's unknown the least value with which the formula reaches the extent. As the unknown grows, a formula
// must only rise, or only fall, as a count of blocks does with their size.
static void solve(matching *self, snippet formula, snippet unknown, int64_t extent) {
    bool falls = value_with(self, formula, unknown, INT64_MAX) < value_with(self, formula, unknown, 1);
    int64_t low = falls || !isfinite(value_with(self, formula, unknown, 0));
    for (int64_t high = INT64_MAX; low < high;) {
        // The answer is usually small, so the search doubles from below until it has passed it.
        int64_t middle = low + smaller((high - low) / 2, high == INT64_MAX ? low : INT64_MAX);
        long double value = value_with(self, formula, unknown, middle);
        if (falls ? value <= extent : value >= extent)
            high = middle;
        else
            low = middle + 1;
    }
    bind_extent(&self->bindings, unknown, low);
}

static assay_status match_extent(matching *self, int input, int term, assay_error *error) {
    snippet formula = self->signature.shapes[input].terms[term];
    int axis = self->first_axes[input][term];
    int64_t extent = self->call->inputs[input]->shape[axis];
    formula_value value = formula_evaluate(formula, &self->scope);
    bool was_known = !value.unknown.length;
    if (is_extent_name(formula) && !was_known)
        bind_extent(&self->bindings, formula, extent);
    else if (!was_known)
        solve(self, formula, value.unknown, extent);
    if (formula_evaluate(formula, &self->scope).number == extent)
        return ASSAY_OK;
    if (was_known)
        return refuse_input(self, input,
                            phrase_of("%" PRId64 " is not %.0Lf, on axis %d", extent, value.number, axis).text, error);
    self->bindings.extent_count--;
    return refuse_input(self, input,
                        phrase_of("no whole %.*s makes %.*s equal to %" PRId64, value.unknown.length,
                                  value.unknown.text, formula.length, formula.text, extent)
                            .text,
                        error);
}

static bool has_broadcast_group(const matching *self, const shape_pattern *pattern) {
    for (int i = 0; i < pattern->term_count; i++)
        if (broadcasts(self, pattern->terms[i]))
            return true;
    return false;
}

static assay_status match_names(matching *self, int input, assay_error *error) {
    const shape_pattern *pattern = &self->signature.shapes[input];
    assay_shape wanted;
    if (!has_broadcast_group(self, pattern) && pattern_evaluate(pattern, &self->scope, &wanted)) {
        bool is_elementwise = pattern->term_count == 1 && is_group(pattern->terms[0]);
        TRY(require_shape(op_operand(self->op, input)->name, self->call->inputs[input], &wanted,
                          is_elementwise ? ASSAY_ELEMENTWISE_MISMATCH : ASSAY_DIMENSION_CONSTRAINT_VIOLATED, error));
    }
    TRY(place_terms(self, input, error));
    for (int i = 0; i < pattern->term_count; i++)
        if (is_group(pattern->terms[i]))
            TRY(match_group(self, input, i, error));
        else if (is_extent_name(pattern->terms[i]))
            TRY(match_extent(self, input, i, error));
    return ASSAY_OK;
}

static assay_status match_formulas(matching *self, int input, assay_error *error) {
    const shape_pattern *pattern = &self->signature.shapes[input];
    for (int i = 0; i < pattern->term_count; i++)
        if (!is_group(pattern->terms[i]) && !is_extent_name(pattern->terms[i]))
            TRY(match_extent(self, input, i, error));
    return ASSAY_OK;
}

// The inputs before it have given each of its names a value.
static assay_status match_broadcast(matching *self, int input, assay_error *error) {
    const DLTensor *operand = self->call->inputs[input];
    assay_shape whole = {0};
    bool fits = pattern_evaluate(&self->signature.shapes[input], &self->scope, &whole) && operand->ndim <= whole.rank;
    for (int from_end = 1; fits && from_end <= operand->ndim; from_end++) {
        int64_t extent = operand->shape[operand->ndim - from_end];
        fits = extent == 1 || extent == whole.extent[whole.rank - from_end];
    }
    if (fits)
        return ASSAY_OK;
    const char *name = op_operand(self->op, input)->name;
    phrase wanted = shape_phrase(whole.rank, whole.extent);
    return assay_refuse(error, ASSAY_BROADCAST_INCOMPATIBLE, phrase_of("%s to broadcast to %s", name, wanted.text).text,
                        phrase_of("%s=%s", name, wanted.text).text, "%s does not",
                        shape_phrase(operand->ndim, operand->shape).text);
}

static assay_status start_matching(matching *self, const assay_op *op, const assay_call *call, assay_error *error) {
    self->op = op;
    self->call = call;
    self->bindings.extent_count = self->bindings.group_count = 0;
    self->scope = (formula_scope){&self->bindings, call, 0};
    return signature_read(op, &self->signature, error);
}

// The names that stand alone come first, so that a formula has one unknown at most.
static assay_status match_inputs(matching *self, assay_error *error) {
    for (int i = 0; i < self->call->input_count; i++)
        if (self->call->inputs[i] && !(self->signature.broadcast_inputs >> i & 1))
            TRY(match_names(self, i, error));
    for (int i = 0; i < self->call->input_count; i++)
        if (self->call->inputs[i])
            TRY((self->signature.broadcast_inputs >> i & 1 ? match_broadcast : match_formulas)(self, i, error));
    for (const snippet *each = self->signature.conditions;
         each < self->signature.conditions + self->signature.condition_count; each++)
        if (!condition_holds(*each, self->scope))
            return assay_refuse(error, ASSAY_DIMENSION_CONSTRAINT_VIOLATED,
                                phrase_of("%.*s", each->length, each->text).text,
                                self->op->example ? self->op->example : "", "it does not hold%s%s",
                                self->bindings.extent_count ? ": " : "", extents_phrase(&self->bindings).text);
    return ASSAY_OK;
}

assay_status signature_infer(const assay_op *op, const assay_call *call, assay_shape *outputs, assay_error *error) {
    matching self;
    TRY(start_matching(&self, op, call, error));
    TRY(match_inputs(&self, error));
    for (int i = 0; i < op_operand_count(op) - call->input_count; i++) {
        const assay_operand *output = &op->outputs[i];
        const shape_pattern *pattern = &self.signature.shapes[call->input_count + i];
        int needed = self.signature.needed_input[i];
        if (output->dtypes) {
            outputs[i].dtype = output->dtype;
            outputs[i].other_dtypes = output->dtypes;
        }
        if (needed >= 0 && !call->inputs[needed])
            outputs[i].rank = -1;
        else if (!pattern_evaluate(pattern, &self.scope, &outputs[i]))
            return assay_refuse(error, ASSAY_DIMENSION_CONSTRAINT_VIOLATED,
                                phrase_of("%s, which is %.*s, to have rank 8 at most and no negative extent",
                                          output->name, pattern->whole.length, pattern->whole.text)
                                    .text,
                                "inputs of other shapes", "it would not");
    }
    return ASSAY_OK;
}

int signature_row_axes(const assay_op *op, const assay_call *call, int input) {
    matching self;
    assay_error unused;
    if (start_matching(&self, op, call, &unused) != ASSAY_OK || !(self.signature.inputs_with_rows >> input & 1) ||
        !call->inputs[input])
        return -1;
    if (self.signature.row_name_count && !is_extent_name(self.signature.row_names[0]))
        return (int)assay_axes_of(call);
    if (place_terms(&self, input, &unused) != ASSAY_OK)
        return -1;
    const shape_pattern *pattern = &self.signature.shapes[input];
    int axes = 0;
    for (int i = 0; i < pattern->term_count; i++)
        if (is_row_name(&self.signature, pattern->terms[i]))
            axes |= 1 << self.first_axes[input][i];
    return axes;
}

bool signature_bind(const assay_op *op, const assay_call *call, bindings *bindings) {
    matching self;
    assay_error unused;
    if (start_matching(&self, op, call, &unused) != ASSAY_OK || match_inputs(&self, &unused) != ASSAY_OK)
        return false;
    *bindings = self.bindings;
    return true;
}
