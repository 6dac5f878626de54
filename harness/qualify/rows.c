// What a stage finds, as the rows of its record in results.json.
#include "qualify/rows.h"

static const char *const grade_names[] = {"info", "pass", "skip", "unknown", "slow", "fail", "error"};

const char *grade_name(grade grade) {
    return grade_names[grade];
}

static json_t *optional_text(const char *text) {
    return text && *text ? text_to_json(text) : NULL;
}

static json_t *optional_number(double number) {
    return fabs(number) < 0x1p53 && number == trunc(number) ? json_integer((json_int_t)number) : json_real(number);
}

json_t *row_to_json(const row *row) {
    return json_pack("{s:o,s:o?,s:o*,s:o*,s:s,s:o*,s:o*,s:o*,s:o*,s:o*,s:o*,s:s*}", "name", text_to_json(row->name),
                     "value", row->text ? optional_text(row->text) : optional_number(row->value), "unit",
                     optional_text(row->unit), "limit", optional_text(row->limit), "status", grade_name(row->grade),
                     "note", optional_text(row->note), "headline", row->headline ? json_true() : NULL, "noise",
                     row->headline ? json_real(row->noise) : NULL, "action",
                     row->grade > GRADE_PASS ? optional_text(row->action) : NULL, "peer", optional_text(row->peer),
                     "peer_node", optional_text(row->peer_node), "against", row->against);
}

grade grade_of(const json_t *object) {
    grade found = GRADE_ERROR;
    while (found > GRADE_INFO && strcmp(grade_name(found), text_at(object, "status")) != 0)
        found--;
    return found;
}

json_t *named_in(const json_t *list, const char *name) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(text_at(json_array_get(list, i), "name"), name) == 0)
            return json_array_get(list, i);
    return NULL;
}

phrase figure_phrase(double number) {
    return phrase_of(fabs(number) < 1000 ? "%.4g" : "%.0f", number);
}

phrase cards_phrase(int count) {
    return phrase_of("%d card%s", count, count == 1 ? "" : "s");
}

phrase found_phrase(const json_t *row) {
    const char *unit = text_at(row, "unit");
    double number = number_at(row, "value");
    if (isnan(number))
        return phrase_of("%s", or_else(text_at(row, "value"), "unknown"));
    return phrase_of("%s%s%s", figure_phrase(number).text, *unit && *unit != '%' ? " " : "", unit);
}

phrase row_phrase(const json_t *row) {
    const char *limit = text_at(row, "limit"), *note = text_at(row, "note");
    return phrase_of("%s: %s%s%s%s%s", text_at(row, "name"), found_phrase(row).text, *limit ? ", and should be " : "",
                     limit, *note ? "; " : "", note);
}

json_t *stage_new(const char *name) {
    return json_pack("{s:s,s:s,s:b,s:f,s:[]}", "name", name, "status", grade_name(GRADE_PASS), "required", true,
                     "seconds", 0.0, "rows");
}

json_t *stage_row(const json_t *stage, const char *name) {
    return named_in(json_object_get(stage, "rows"), name);
}

void stage_lower(json_t *stage, grade grade, const char *reason) {
    if (grade <= grade_of(stage))
        return;
    json_object_set_new(stage, "status", json_string(grade_name(grade)));
    json_object_set_new(stage, "reason", text_to_json(reason));
}

void stage_put(json_t *stage, json_t *row) {
    json_t *rows = json_object_get(stage, "rows"), *old = stage_row(stage, text_at(row, "name"));
    if (grade_of(row) >= GRADE_SLOW)
        stage_lower(stage, grade_of(row), row_phrase(row).text);
    if (old && grade_of(row) == grade_of(old) && text_is(stage, "reason", row_phrase(old).text))
        json_object_set_new(stage, "reason", text_to_json(row_phrase(row).text));
    size_t place = 0;
    while (old && json_array_get(rows, place) != old)
        place++;
    old ? json_array_set_new(rows, place, row) : json_array_append_new(rows, row);
}

void stage_add_finding(json_t *stage, const row *row) {
    json_t *made = row_to_json(row);
    stage_lower(stage, row->grade, row_phrase(made).text);
    stage_put(stage, made);
}

void stage_require_speed(json_t *stage, json_t *row, double floor, const char *why) {
    double value = number_at(row, "value");
    if (isnan(value) || !(floor > 0) || grade_of(row) == GRADE_SLOW)
        return;
    phrase limit = phrase_of("at least %s", figure_phrase(floor).text);
    if (why)
        APPEND(limit.text, " (%s)", why);
    json_object_set_new(row, "limit", json_string(limit.text));
    json_object_set_new(row, "status", json_string(grade_name(value < floor ? GRADE_SLOW : GRADE_PASS)));
    stage_lower(stage, grade_of(row), row_phrase(row).text);
}
