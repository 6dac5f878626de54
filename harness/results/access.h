// Reads JSON that may lack any key, or hold a value of any type under it.
#ifndef RESULTS_ACCESS_H
#define RESULTS_ACCESS_H

#include "core/base.h"
#include <jansson.h>

static inline const char *or_else(const char *text, const char *otherwise) {
    return text && *text ? text : otherwise;
}

// "" when the object has no such string.
static inline const char *text_at(const json_t *object, const char *key) {
    return or_else(json_string_value(json_object_get(object, key)), "");
}

static inline bool text_is(const json_t *object, const char *key, const char *text) {
    return strcmp(text_at(object, key), text) == 0;
}

static inline double number_of(const json_t *value) {
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static inline double number_at(const json_t *object, const char *key) {
    return number_of(json_object_get(object, key));
}

static inline int64_t count_at(const json_t *object, const char *key) {
    double number = number_at(object, key);
    return number > 0 && number < 0x1p53 ? (int64_t)number : 0;
}

static inline bool flag_at(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

// The member of that name, which is added as `fresh` if the object lacks it. It takes `fresh` over.
static inline json_t *member_or_new(json_t *object, const char *key, json_t *fresh) {
    if (json_object_get(object, key))
        json_decref(fresh);
    else
        json_object_set_new_nocheck(object, key, fresh);
    return json_object_get(object, key);
}

// These are of a run's top-level keys, and of a card's summary.
static inline json_t *environment_at(const json_t *run, const char *key) {
    return json_object_get(json_object_get(run, "environment"), key);
}

static inline json_t *device_under_test(const json_t *run) {
    return json_array_get(environment_at(run, "devices"), 0);
}

// The item's place is ITEM_index.
#define EACH_ITEM(item, array)                                                                                         \
    for (json_t *item = NULL, *item##_list = (json_t *)(array); item##_list; item##_list = NULL)                       \
        for (size_t item##_index = 0; (item = json_array_get(item##_list, item##_index)); item##_index++)

// The member's key is VALUE_key.
#define EACH_MEMBER(value, object)                                                                                     \
    for (json_t *value = NULL, *value##_object = (json_t *)(object); value##_object; value##_object = NULL)            \
        for (const char *value##_key = json_object_iter_key(json_object_iter(value##_object));                         \
             value##_key && (value = json_object_iter_value(json_object_key_to_iter(value##_key)));                    \
             value##_key =                                                                                             \
                 json_object_iter_key(json_object_iter_next(value##_object, json_object_key_to_iter(value##_key))))

#endif
