// Says in words what a qualification covered, and what it did not.
#include "qualify/scope.h"

#include <fnmatch.h>

void summarise_stages(json_t *stages) {
    static const char *const chief[][2] = {{"identity", "serial"},
                                           {"identity", "driver"},
                                           {"identity", "firmware"},
                                           {"identity", "link width"},
                                           {"conformance", "cases passed"},
                                           {"conformance", "known failures"},
                                           {"conformance", "cases skipped"},
                                           {"numerics", "f32 multiply-add"},
                                           {"numerics", "f32 subnormal results"},
                                           {"memory", "tested"},
                                           {"memory", "passes"},
                                           {"memory", "wrong reads"},
                                           {"soak", "elements checked"},
                                           {"soak", "pulses"},
                                           {"soak", "mismatches"},
                                           {"soak", "speed kept"},
                                           {"telemetry", "temperature"},
                                           {"telemetry", "power"},
                                           {"telemetry", "uncorrected errors"},
                                           {"telemetry", "earlier uncorrected errors"},
                                           {"telemetry", "gpu links"}};
    for (int i = 0; i < ASSAY_COUNT(chief); i++) {
        json_t *stage = named_in(stages, chief[i][0]), *row = stage_row(stage, chief[i][1]);
        const char *before = text_at(stage, "summary");
        if (row)
            json_object_set_new(
                stage, "summary",
                text_to_json(
                    phrase_of("%s%s%s %s", before, *before ? ", " : "", chief[i][1], found_phrase(row).text).text));
    }
}

static void add_text(json_t *list, phrase text) {
    json_array_append_new(list, text_to_json(text.text));
}

static void add_unknown_rows(json_t *list, const json_t *stage, const char *what) {
    phrase names = {""};
    EACH_ITEM(row, json_object_get(stage, "rows")) {
        if (json_is_null(json_object_get(row, "value")))
            APPEND(names.text, "%s%s", *names.text ? ", " : "", text_at(row, "name"));
    }
    if (*names.text)
        add_text(list, phrase_of("%s: %s", what, names.text));
}

static bool has_row_like(const json_t *stage, const char *glob) {
    EACH_ITEM(row, json_object_get(stage, "rows")) {
        if (fnmatch(glob, text_at(row, "name"), 0) == 0)
            return true;
    }
    return false;
}

static void add_collectives(json_t *list, const json_t *stage) {
    const char *near = text_at(stage_row(stage, "within the node"), "note");
    const char *far = text_at(stage_row(stage, "across nodes"), "note");
    if (grade_of(stage) == GRADE_SKIP) {
        add_text(list, phrase_of("the network fabric, and collectives: %s", text_at(stage, "reason")));
        return;
    }
    if (!has_row_like(stage, "all-* cards"))
        add_text(list, phrase_of("collectives between the node's cards: %s", or_else(near, "only this one took part")));
    if (!has_row_like(stage, "all-* nodes"))
        add_text(list, phrase_of("the network fabric: %s", or_else(far, "no collective crossed it")));
    EACH_ITEM(row, json_object_get(stage, "rows")) {
        if (fnmatch("all-reduce, * nodes", text_at(row, "name"), 0) == 0 && !json_object_get(row, "limit"))
            add_text(list, phrase_of("the speed of the network fabric, but for any floor in the policy"));
    }
}

json_t *list_untested(const json_t *stages, const run_view *view, const request *request) {
    json_t *list = json_pack("[s]", "storage, video engines, and the memory that was not free or was left out");
    const json_t *links = named_in(stages, "links"), *left_out = stage_row(named_in(stages, "soak"), "loads left out");
    add_collectives(list, named_in(stages, "collectives"));
    if (grade_of(links) == GRADE_SKIP)
        add_text(list, phrase_of("all links at once: %s", text_at(links, "reason")));
    add_unknown_rows(list, links, "copies that could not be set up");
    if (left_out)
        add_text(list, phrase_of("under sustained load: %s", text_at(left_out, "value")));
    const json_t *telemetry = named_in(stages, "telemetry"), *bandwidth = named_in(stages, "bandwidth");
    if (request->stages)
        add_text(list,
                 phrase_of("the stages that --stages leaves out; without conformance, one case runs in its place"));
    if (request->shards > 1)
        add_text(list, phrase_of("the cases of the other shards"));
    if (request->paths.count || request->lines.count || request->filters.count)
        add_text(list, phrase_of("the level's own cases: the command line chose others"));
    if (view->tally->outcomes[OUTCOME_TOO_LARGE])
        add_text(list, phrase_of("cases for which there was too little memory (%" PRId64 ")",
                                 view->tally->outcomes[OUTCOME_TOO_LARGE]));
    for (const char *line = text_at(view->workers->greeting, "absent"); *line; line += strspn(line, "\n")) {
        add_text(list, phrase_of("%.*s", (int)strcspn(line, "\n"), line));
        line += strcspn(line, "\n");
    }
    if (grade_of(telemetry) == GRADE_SKIP)
        add_text(list, phrase_of("temperature, power and ECC errors: %s", text_at(telemetry, "reason")));
    add_unknown_rows(list, telemetry, "what the sensors do not tell");
    add_unknown_rows(list, bandwidth, "copies to cards that could not be used");
    if (!stage_row(bandwidth, "share of the peak"))
        add_text(list, phrase_of("bandwidth against a theoretical peak"));
    if (grade_of(stage_row(named_in(stages, "soak"), "speed kept")) == GRADE_INFO)
        add_text(list, phrase_of("whether speed sags under load"));
    if (!view->baseline)
        add_text(list, phrase_of("speed against a known-good run: there is no --baseline"));
    else if (!json_array_size(json_object_get(view->baseline, "stages")))
        add_text(list, phrase_of("bandwidth and compute against a known-good run: the baseline is no qualification"));
    if (!view->has_neighbours && number_at(stage_row(named_in(stages, "identity"), "cards in the node"), "value") > 1)
        add_text(list, phrase_of("the node's other cards, and its power and cooling with all of them under load"));
    return list;
}
