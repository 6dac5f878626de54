// Evaluates the formulas and conditions of a signature.
#include "ops/formula.h"

#include <ctype.h>

typedef struct evaluation {
    const char *next, *end;
    const formula_scope *scope;
    formula_value value;
} evaluation;

int extent_name_length(const char *text) {
    int length = 0;
    while ((text[length] >= 'A' && text[length] <= 'Z') || (length > 0 && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

static inline bool accept(evaluation *self, const char *mark) {
    while (self->next < self->end && *self->next == ' ')
        self->next++;
    const char *next = self->next;
    for (; *mark; mark++, next++)
        if (next >= self->end || *next != *mark)
            return false;
    self->next = next;
    return true;
}

static long double value_of_name(evaluation *self, snippet name) {
    const assay_call *call = self->scope->call;
    const int64_t *extent = extent_named(self->scope->bindings, name);
    if (extent)
        return *extent;
    for (int i = 0; i < call->attribute_count; i++) {
        const assay_attribute *attribute = call->attributes[i];
        if (!same_snippet(name, (snippet){attribute->name, (int)strlen(attribute->name)}))
            continue;
        if (attribute->type == ASSAY_ATTRIBUTE_REAL)
            return attribute->real;
        if (attribute->count)
            return attribute->integers[smaller(self->scope->entry, attribute->count - 1)];
    }
    if (!self->value.unknown.length)
        self->value.unknown = name;
    return 1;
}

static long double read_sum(evaluation *self);

static long double read_factor(evaluation *self) {
    if (accept(self, "-"))
        return -read_factor(self);
    if (accept(self, "(")) {
        long double inner = read_sum(self);
        self->value.is_malformed |= !accept(self, ")");
        return inner;
    }
    const char *start = self->next;
    if (start < self->end && isdigit((unsigned char)*start))
        return strtoll(start, (char **)&self->next, 10);
    int length = extent_name_length(start);
    if (!length)
        length = (int)strspn(start, "abcdefghijklmnopqrstuvwxyz_0123456789");
    length = (int)smaller(length, self->end - start);
    self->next += length;
    self->value.is_malformed |= !length;
    return length ? value_of_name(self, (snippet){start, length}) : 0;
}

static long double read_product(evaluation *self) {
    for (long double product = read_factor(self);;) {
        if (accept(self, "*"))
            product *= read_factor(self);
        else if (accept(self, "/"))
            product = floorl(product / read_factor(self));
        else if (accept(self, "%"))
            product = fmodl(product, read_factor(self));
        else
            return product;
    }
}

static long double read_sum(evaluation *self) {
    for (long double sum = read_product(self);;) {
        if (accept(self, "+"))
            sum += read_product(self);
        else if (accept(self, "-"))
            sum -= read_product(self);
        else
            return sum;
    }
}

formula_value formula_evaluate(snippet text, const formula_scope *scope) {
    evaluation self = {.next = text.text, .end = text.text + text.length, .scope = scope};
    self.value.number = read_sum(&self);
    self.value.is_malformed |= self.next != self.end;
    return self.value;
}

formula_value condition_evaluate(snippet text, const formula_scope *scope) {
    static const struct {
        const char *mark;
        bool less, equal, greater;
    } relations[] = {{"<=", true, true, false},
                     {">=", false, true, true},
                     {"==", false, true, false},
                     {"<", true, false, false},
                     {">", false, false, true}};
    evaluation self = {.next = text.text, .end = text.text + text.length, .scope = scope, .value.number = 1};
    long double left = read_sum(&self);
    do {
        int which = 0;
        while (which < ASSAY_COUNT(relations) && !accept(&self, relations[which].mark))
            which++;
        if (which == ASSAY_COUNT(relations))
            return (formula_value){.is_malformed = true};
        long double right = read_sum(&self);
        bool holds = (relations[which].less && left < right) || (relations[which].equal && left == right) ||
                     (relations[which].greater && left > right);
        self.value.number = holds ? self.value.number : 0;
        left = right;
    } while (self.next < self.end && !self.value.is_malformed);
    return self.value;
}
