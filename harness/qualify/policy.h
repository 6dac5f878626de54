// What a site ordered: a file of lines `KEY = VALUE`, each of which holds a row of some stage to a value.
#ifndef QUALIFY_POLICY_H
#define QUALIFY_POLICY_H

#include "qualify/rows.h"

enum { MOST_RULES = 48 };

typedef struct policy {
    // By the place of their key in the table.
    struct {
        int line; // 0 where the file has no such rule
        double number;
        phrase text;
    } rules[MOST_RULES];
} policy;

assay_status policy_read(policy *policy, const char *path, assay_error *error);
// The cards that a node should have, or 0.
int policy_cards(const policy *policy);
bool policy_has(const policy *policy, const char *key);
// Its rules as an object of texts, which is the same however they were typed.
json_t *policy_to_json(const policy *policy);
// The stage `policy`, from the others. It leaves out the count of cards, which is the node's affair.
json_t *policy_judge(const policy *policy, const json_t *stages);

#endif
