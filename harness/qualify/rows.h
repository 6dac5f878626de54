// What a stage finds, as the rows of its record in results.json.
#ifndef QUALIFY_ROWS_H
#define QUALIFY_ROWS_H

#include "core/names.h"
#include "results/access.h"
#include "results/reason.h"
#include "results/result.h"

// The `status` of a row or a stage, from the best to the worst.
typedef enum grade { GRADE_INFO, GRADE_PASS, GRADE_SKIP, GRADE_UNKNOWN, GRADE_SLOW, GRADE_FAIL, GRADE_ERROR } grade;

typedef struct row {
    const char *name;
    double value;     // NaN where it is unknown
    const char *text; // in place of the value; empty where it is unknown
    const char *unit, *limit, *note;
    grade grade;
    bool headline;      // a speed that can be compared between cards of one model
    double noise;       // of a headline
    const char *action; // what to do if it is at fault, where that is not just to return the card or to test it again
    const char *peer;   // the other card of a copy that went wrong, which may be the faulty one
    const char *peer_node; // likewise, in another node
    const char *against;   // AGAINST_NODE or AGAINST_FABRIC, if it is the work of many cards
} row;

json_t *row_to_json(const row *row);
// Of a row or a stage; GRADE_INFO where there is none.
grade grade_of(const json_t *object);
const char *grade_name(grade grade);
// The member of a list of rows or stages that has this name, or NULL.
json_t *named_in(const json_t *list, const char *name);
// Four digits, or a whole number.
phrase figure_phrase(double number);
// "1 card", "8 cards"
phrase cards_phrase(int count);
// "812 GB/s", or "unknown"
phrase found_phrase(const json_t *row);
// "triad: 812 GB/s, and should be at least 2011; the note"
phrase row_phrase(const json_t *row);

// A stage that is required, and has passed until something says otherwise.
json_t *stage_new(const char *name);
json_t *stage_row(const json_t *stage, const char *name);
// Takes over a row, which replaces any of its name. One that is slow or fails does the same to the stage.
void stage_put(json_t *stage, json_t *row);
#define STAGE_ADD(stage, ...) stage_put(stage, row_to_json(&(struct row){__VA_ARGS__}))
// Adds a row that is a reason against the card also if its grade is only `unknown`.
void stage_add_finding(json_t *stage, const row *row);
// Gives the stage this grade and reason, unless it has one as bad.
void stage_lower(json_t *stage, grade grade, const char *reason);
// Holds a row of the stage, if it has a value, to a lowest speed, with a reason that may be NULL.
void stage_require_speed(json_t *stage, json_t *row, double floor, const char *why);

#endif
