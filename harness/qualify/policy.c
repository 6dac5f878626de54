// What a site ordered: reads the file, and holds the stages' rows against it.
#include "qualify/policy.h"

#include "cases/words.h"
#include "results/speed.h"
#include <ctype.h>
#include <fnmatch.h>

typedef enum test {
    COUNTS,   // cards
    MATCHES,  // one of some globs
    SWITCHED, // on or off
    AT_LEAST,
    AT_MOST,
    AS_FAST, // at least, but a shortfall is only slow
    READABLE // each of a list of telemetry's rows
} test;

// `row` is a glob, and the key itself where it is NULL.
static const struct {
    const char *key;
    test test;
    const char *stage, *unit, *row;
} keys[] = {
    {"gpus per node", COUNTS, "identity", "", NULL},
    {"model", MATCHES, "identity", "", NULL},
    {"driver", MATCHES, "identity", "", NULL},
    {"runtime", MATCHES, "identity", "", NULL},
    {"firmware", MATCHES, "identity", "", NULL},
    {"ecc mode", SWITCHED, "identity", "", NULL},
    {"link width", AT_LEAST, "identity", "", NULL},
    {"link generation", AT_LEAST, "identity", "", NULL},
    {"processors", AT_LEAST, "identity", "", NULL},
    {"memory", AT_LEAST, "identity", "GB", NULL},
    {"power limit", AT_LEAST, "identity", "W", NULL},
    {"copy", AS_FAST, "bandwidth", "GB/s", NULL},
    {"scale", AS_FAST, "bandwidth", "GB/s", NULL},
    {"add", AS_FAST, "bandwidth", "GB/s", NULL},
    {"triad", AS_FAST, "bandwidth", "GB/s", NULL},
    {"dot", AS_FAST, "bandwidth", "GB/s", NULL},
    {"host to device", AS_FAST, "bandwidth", "GB/s", NULL},
    {"device to host", AS_FAST, "bandwidth", "GB/s", NULL},
    {"between gpus", AS_FAST, "bandwidth", "GB/s", LINK_ROWS},
    {HOST_BOTH_WAYS, AS_FAST, "links", "GB/s", HOST_BOTH_WAYS ", *"},
    {PEERS_BOTH_WAYS, AS_FAST, "links", "GB/s", PEERS_BOTH_WAYS ", *"},
    {"all reduce", AS_FAST, "collectives", "GB/s", "all-reduce, * cards"},
    {"all gather", AS_FAST, "collectives", "GB/s", "all-gather, * cards"},
    {"all to all", AS_FAST, "collectives", "GB/s", "all-to-all, * cards"},
    {"all reduce across nodes", AS_FAST, "collectives", "GB/s", "all-reduce, * nodes"},
    {"all gather across nodes", AS_FAST, "collectives", "GB/s", "all-gather, * nodes"},
    {"all to all across nodes", AS_FAST, "collectives", "GB/s", "all-to-all, * nodes"},
    {"f64", AS_FAST, "compute", "GFLOP/s", NULL},
    {"f32", AS_FAST, "compute", "GFLOP/s", NULL},
    {"f16", AS_FAST, "compute", "GFLOP/s", NULL},
    {"bf16", AS_FAST, "compute", "GFLOP/s", NULL},
    {"speed kept", AS_FAST, "soak", "%", NULL},
    {"temperature", AT_MOST, "telemetry", "C", NULL},
    {"memory temperature", AT_MOST, "telemetry", "C", NULL},
    {"thermal throttling", AT_MOST, "telemetry", "%", NULL},
    {"corrected errors", AT_MOST, "telemetry", "", NULL},
    {"earlier uncorrected errors", AT_MOST, "telemetry", "", NULL},
    {"link replays", AT_MOST, "telemetry", "", NULL},
    {"gpu links", AT_LEAST, "telemetry", "", NULL},
    {"gpu link replays", AT_MOST, "telemetry", "", NULL},
    {"require", READABLE, "telemetry", "", NULL},
};
_Static_assert(ASSAY_COUNT(keys) <= MOST_RULES, "a policy has a place for each key");

static const char *const readable[] = {
    "temperature",        "memory temperature", "power",          "clock",     "memory clock",    "power capping",
    "thermal throttling", "hardware slowdown",  "remapped rows",  "remapping", "link replays",    "events",
    "uncorrected errors", "corrected errors",   "sram threshold", "inforom",   "recovery action", "gpu links",
    "gpu link replays",   "gpu link failures"};

// Lower case, and one space for any run of white space and of the `gaps`.
static char *squeeze(char *text, const char *gaps) {
    char *to = text;
    for (const char *from = text; *from; from++) {
        bool is_gap = isspace((unsigned char)*from) || strchr(gaps, *from);
        if (!is_gap || (to > text && to[-1] != ' '))
            *to++ = (char)(is_gap ? ' ' : tolower((unsigned char)*from));
    }
    *to = '\0';
    return trim(text);
}

static char *plain_words(char *text) {
    return squeeze(text, "_-");
}

// The next of a list's members, without the quotes that it may have.
static char *next_member(char **rest) {
    char *member = trim(strsep(rest, ","));
    size_t length = strlen(member);
    if (length < 2 || !strchr("\"'", *member) || member[length - 1] != *member)
        return member;
    member[length - 1] = '\0';
    return member + 1;
}

static assay_status check_members(test test, phrase list, assay_error *error) {
    for (char *rest = list.text; rest;) {
        char *member = next_member(&rest);
        if (!*member)
            return assay_fail(error, ASSAY_BAD_INPUT, "a value is missing");
        if (test == SWITCHED && (rest || (strcasecmp(member, "on") != 0 && strcasecmp(member, "off") != 0)))
            return assay_fail(error, ASSAY_BAD_INPUT, "it takes on or off");
        if (test != READABLE)
            continue;
        spelling spelling = {.word = plain_words(member)};
        for (int i = 0; i < ASSAY_COUNT(readable); i++)
            spelling_offer(&spelling, readable[i]);
        if (spelling.distance)
            return spelling_refuse(&spelling, "reading", error);
    }
    return ASSAY_OK;
}

// Cuts the unit off the text, if it has the key's own or one of its kind. Returns its size in the key's unit.
static double take_unit(char *text, const char *own) {
    const struct {
        const char *name, *kind;
        double size;
    } units[] = {{own, own, 1},
                 {"TB/s", "GB/s", 1e3},
                 {"GiB/s", "GB/s", 0x1p30 / 1e9},
                 {"TFLOP/s", "GFLOP/s", 1e3},
                 {"TFLOPS", "GFLOP/s", 1e3},
                 {"GiB", "GB", 0x1p30 / 1e9},
                 {"MiB", "GB", 0x1p20 / 1e9}};
    for (int i = 0; i < ASSAY_COUNT(units); i++) {
        size_t length = strlen(text), tail = strlen(units[i].name);
        if (length > tail && strcmp(units[i].kind, own) == 0 && strcasecmp(text + length - tail, units[i].name) == 0) {
            text[length - tail] = '\0';
            return units[i].size;
        }
    }
    return 1;
}

// The number may have a unit, and a link's width its x.
static assay_status read_number(int key, const char *text, double *number, assay_error *error) {
    const char *unit = keys[key].unit;
    phrase digits = phrase_of("%s", text + (strcmp(keys[key].key, "link width") == 0 && tolower(*text) == 'x'));
    double size = take_unit(digits.text, unit);
    bool valid = read_real(trim(digits.text), number) && *number >= 0 && isfinite(*number * size);
    *number *= size;
    // The stage identity gives the memory to a megabyte.
    if (size != 1 && strcmp(unit, "GB") == 0)
        *number = floor(*number * 1000) / 1000;
    if (keys[key].test == COUNTS && !(valid && *number >= 1 && *number <= 4096 && *number == floor(*number)))
        return assay_fail(error, ASSAY_BAD_INPUT, "'%.100s' is not a whole number from 1 to 4096", text);
    return valid ? ASSAY_OK
                 : assay_fail(error, ASSAY_BAD_INPUT, "'%.100s' is not a number%s%s, from 0 up", text,
                              *unit ? " of " : "", unit);
}

static assay_status read_rule(char *line, int number, void *context, assay_error *error) {
    policy *policy = context;
    line[strcspn(line, "#")] = '\0';
    // Text that is pasted from an order has no-break spaces.
    for (char *space = line; (space = strstr(space, "\xc2\xa0"));)
        space[0] = space[1] = ' ';
    if (!*trim(line))
        return ASSAY_OK;
    if (!strchr(line, '='))
        return assay_fail(error, ASSAY_BAD_INPUT, "'%.100s' is not KEY = VALUE, as in: gpus per node = 8", line);
    char *value = strchr(line, '=') + 1;
    size_t key_length = strcspn(line, "<>=");
    char sign = line[key_length];
    if (value - line > (ptrdiff_t)key_length + 2)
        return assay_fail(error, ASSAY_BAD_INPUT, "'%.100s' has neither =, >= nor <= after its key", line);
    line[key_length] = '\0';
    spelling spelling = {.word = plain_words(line)};
    int key = 0;
    for (; key < ASSAY_COUNT(keys) && strcmp(keys[key].key, spelling.word) != 0; key++)
        spelling_offer(&spelling, keys[key].key);
    if (key == ASSAY_COUNT(keys))
        return spelling_refuse(&spelling, "key", error);
    if (policy->rules[key].line)
        return assay_fail(error, ASSAY_BAD_INPUT, "line %d sets '%s' too", policy->rules[key].line, keys[key].key);
    test test = keys[key].test;
    const char *own_sign = test == AT_LEAST || test == AS_FAST ? ">=" : test == AT_MOST ? "<=" : "=";
    if (sign != '=' && sign != *own_sign)
        return assay_fail(error, ASSAY_BAD_INPUT, "'%s' takes %s, and not %c=", keys[key].key, own_sign, sign);
    if (strlen(value = trim(value)) > 256)
        return assay_fail(error, ASSAY_BAD_INPUT, "the value is longer than the limit of 256 bytes");
    policy->rules[key].line = number;
    policy->rules[key].text = phrase_of("%s", value);
    assay_status status = test == MATCHES || test == SWITCHED || test == READABLE
                              ? check_members(test, policy->rules[key].text, error)
                              : read_number(key, value, &policy->rules[key].number, error);
    return status == ASSAY_OK ? status : error_at(error, "%s", keys[key].key);
}

assay_status policy_read(policy *policy, const char *path, assay_error *error) {
    *policy = (struct policy){0};
    TRY(read_lines(path, read_rule, policy, error));
    for (int key = 0; key < ASSAY_COUNT(keys); key++)
        if (policy->rules[key].line)
            return ASSAY_OK;
    return assay_fail(error, ASSAY_BAD_INPUT, "%s: it has no rules. A rule is a line such as: gpus per node = 8", path);
}

int policy_cards(const policy *policy) {
    return (int)policy->rules[0].number;
}

bool policy_has(const policy *policy, const char *key) {
    for (int i = 0; i < ASSAY_COUNT(keys); i++)
        if (strcmp(keys[i].key, key) == 0)
            return policy->rules[i].line;
    return false;
}

json_t *policy_to_json(const policy *policy) {
    json_t *rules = json_object();
    for (int key = 0; key < ASSAY_COUNT(keys); key++) {
        test test = keys[key].test;
        phrase text = policy->rules[key].text;
        const char *sign = test == AT_MOST ? "at most " : test == COUNTS ? "" : "at least ", *unit = keys[key].unit;
        if (test != MATCHES && test != SWITCHED && test != READABLE)
            text = phrase_of("%s%.9g%s%s", sign, policy->rules[key].number, *unit ? " " : "", unit);
        else
            squeeze(text.text, "\"'");
        if (policy->rules[key].line)
            json_object_set_new(rules, keys[key].key, text_to_json(text.text));
    }
    return rules;
}

// Of the rows that match, one with no value, or else the lowest.
static const json_t *worst_row(const json_t *stage, const char *glob) {
    const json_t *worst = NULL;
    EACH_ITEM(row, json_object_get(stage, "rows")) {
        if (fnmatch(glob, text_at(row, "name"), 0) == 0 &&
            (!worst || isnan(number_at(row, "value")) || number_at(row, "value") < number_at(worst, "value")))
            worst = row;
    }
    return worst;
}

static void add_verdict(json_t *stage, row row, const json_t *source) {
    if (row.text ? !*row.text : isnan(row.value)) {
        row.grade = GRADE_UNKNOWN;
        row.note = *text_at(source, "note") ? text_at(source, "note") : "it could not be read or measured";
    }
    stage_add_finding(stage, &row);
}

static void require_reading(json_t *stage, const json_t *telemetry, const char *name) {
    const json_t *row = stage_row(telemetry, name);
    bool is_read = row && !json_is_null(json_object_get(row, "value"));
    add_verdict(stage,
                (struct row){.name = phrase_of("reading of %s", name).text,
                             .text = is_read ? "readable" : "",
                             .limit = "readable",
                             .grade = GRADE_PASS},
                row);
}

static void apply_rule(json_t *stage, const policy *policy, int key, const json_t *stages) {
    const json_t *examined = named_in(stages, keys[key].stage);
    const json_t *source = worst_row(examined, keys[key].row ? keys[key].row : keys[key].key);
    test test = keys[key].test;
    phrase list = policy->rules[key].text, limit = list;
    row row = {.name = keys[key].key, .unit = keys[key].unit, .limit = limit.text, .grade = GRADE_FAIL};
    if (test == READABLE) {
        for (char *rest = list.text; rest;)
            require_reading(stage, examined, plain_words(next_member(&rest)));
        return;
    }
    if (test == MATCHES || test == SWITCHED) {
        row.text = text_at(source, "value");
        phrase found = phrase_of("%s", row.text);
        for (char *rest = list.text; rest;)
            row.grade =
                fnmatch(squeeze(next_member(&rest), ""), squeeze(found.text, ""), 0) == 0 ? GRADE_PASS : row.grade;
    } else {
        double bound = policy->rules[key].number;
        row.value = number_at(source, "value");
        row.note = keys[key].row ? text_at(source, "name") : NULL;
        row.against = json_string_value(json_object_get(source, "against"));
        snprintf(limit.text, sizeof limit.text, "at %s %.9g", test == AT_MOST ? "most" : "least", bound);
        bool holds = test == AT_MOST ? row.value <= bound : row.value >= bound;
        row.grade = holds ? GRADE_PASS : test == AS_FAST ? GRADE_SLOW : GRADE_FAIL;
    }
    add_verdict(stage, row, source);
    // Whoever orders ECC wants to hear of its errors.
    if (test == SWITCHED && strcmp(row.text, "on") == 0)
        require_reading(stage, named_in(stages, "telemetry"), "uncorrected errors");
}

json_t *policy_judge(const policy *policy, const json_t *stages) {
    json_t *stage = stage_new("policy");
    for (int key = 0; key < ASSAY_COUNT(keys); key++)
        if (policy->rules[key].line && keys[key].test != COUNTS)
            apply_rule(stage, policy, key, stages);
    return stage;
}
