// A qualification: the stages around a run's cases.
#include "qualify/qualification.h"

#include "cases/words.h"
#include "qualify/acceptance.h"
#include "qualify/identity.h"
#include "qualify/meeting.h"
#include "qualify/policy.h"
#include "qualify/scope.h"
#include "qualify/stage.h"
#include <ctype.h>

static const double LONGEST_SOAK = 7 * 24 * 3600;

typedef struct level {
    const char *name, *suite; // with none, the standard suite and the golden files
    int memory_patterns;
    double host_share, duration;
} level;

static const level levels[] = {
    {"quick", "quick", .memory_patterns = 4, .host_share = 0.02, .duration = 3},
    {"standard", NULL, .memory_patterns = 14, .host_share = 0.1, .duration = 30},
    {"soak", NULL, .memory_patterns = 32, .host_share = 0.25, .duration = 3600},
};

typedef struct qualification {
    const request *request;
    const run_view *view;
    level level;
    stage_options options;
    json_t *chosen; // the names that --stages gives, as keys; NULL without it
    policy policy;
    meeting meeting;
    int barrier; // the last that it has passed
    monitor *monitor;
    logbook logbook;
    double start, cases_start;
    json_t *stages, *spans;
    const json_t *running; // the last of the stages, while it is under way
    grade saved_health, saved_running;
    const json_t *earlier; // the stages of the run that this one resumes
} qualification;

static const json_t *device_of(const run_view *view) {
    return json_object_get(view->workers->greeting, "device");
}

// A fault that the sensors showed before a run was resumed has not gone away.
static json_t *read_health(qualification *run) {
    monitor_read(run->monitor, &run->logbook);
    json_t *now = judge_health(&run->logbook, &run->policy);
    const json_t *before = named_in(run->earlier, "telemetry");
    if (grade_of(before) <= grade_of(now) || grade_of(before) < GRADE_SLOW)
        return now;
    json_decref(now);
    return json_deep_copy(before);
}

// Whatever becomes of this process, what has been found is on the disk. A stage that is under way counts only once it
// has failed, so that a resumed run does not take it for done.
static void save_stages(qualification *run) {
    json_t *saved = json_copy(run->stages), *health = read_health(run);
    if (run->running && grade_of(run->running) < GRADE_SLOW)
        json_array_remove(saved, json_array_size(saved) - 1);
    run->saved_health = grade_of(health);
    run->saved_running = grade_of(run->running);
    json_array_append_new(saved, health);
    EACH_ITEM(stage, run->earlier) {
        if (!named_in(saved, text_at(stage, "name")))
            json_array_append(saved, stage);
    }
    journal_set(run->view->journal, "stages", saved);
    json_decref(saved);
}

static void save_faults(void *context) {
    qualification *run = context;
    json_t *health = read_health(run);
    if (grade_of(health) > run->saved_health ||
        (grade_of(run->running) >= GRADE_SLOW && run->saved_running < GRADE_SLOW))
        save_stages(run);
    json_decref(health);
}

static void meet_others(void *context) {
    qualification *run = context;
    meeting_wait(&run->meeting, ++run->barrier);
}

static void end_stage(qualification *run, json_t *stage, double start) {
    double now = seconds_now();
    json_object_set_new(stage, "seconds", json_real(now - start));
    json_array_append_new(run->spans, json_pack("{s:s,s:f,s:f}", "name", text_at(stage, "name"), "from",
                                                start - run->start, "to", now - run->start));
    save_stages(run);
    fprintf(stderr, "assay: %s: %s: %s, %.1f s\n", text_at(device_of(run->view), "device"), text_at(stage, "name"),
            text_at(stage, "status"), now - start);
}

static grade worst_grade(const qualification *run) {
    grade worst = GRADE_INFO;
    EACH_ITEM(stage, run->stages) {
        worst = grade_of(stage) > worst ? grade_of(stage) : worst;
    }
    return worst;
}

// Why no more stages can run, or NULL.
static const char *obstacle(const qualification *run) {
    if (run->request->fail_fast && worst_grade(run) >= GRADE_SLOW)
        return "--fail-fast ended the run at its first failure";
    return !device_of(run->view) ? "the device cannot be used" : interrupted ? "the run was interrupted" : NULL;
}

static bool is_chosen(const qualification *run, const char *stage) {
    return !run->chosen || json_object_get(run->chosen, stage);
}

static void run_stage(qualification *run, const char *name) {
    const json_t *earlier = named_in(run->earlier, name);
    if (grade_of(earlier) == GRADE_PASS || grade_of(earlier) >= GRADE_SLOW) {
        json_array_append_new(run->stages, json_deep_copy(earlier));
        return;
    }
    json_t *stage = stage_new(name);
    const char *reason = obstacle(run);
    json_array_append_new(run->stages, stage);
    bool would_spoil = !reason && strcmp(name, "collectives") == 0 && worst_grade(run) >= GRADE_FAIL;
    if (!is_chosen(run, name) || would_spoil) {
        json_object_set_new(stage, "required", json_false());
        reason = is_chosen(run, name) ? "the card has already failed, and could spoil the results of others"
                                      : "--stages leaves it out";
    }
    if (reason) {
        stage_lower(stage, GRADE_SKIP, reason);
        return;
    }
    // This stage copies to the other cards, and over links that they may share.
    if (strcmp(name, "bandwidth") == 0)
        meeting_take_turn(&run->meeting);
    double start = seconds_now();
    run->running = stage;
    stage_supervise(stage, &run->view->workers->settings, &run->options,
                    &(stage_listener){save_faults, meet_others, run});
    run->running = NULL;
    meeting_end_turn(&run->meeting);
    json_decref(read_health(run));
    gate_on_peak(stage);
    if (!policy_has(&run->policy, "all reduce"))
        gate_on_links(stage, named_in(run->stages, "bandwidth"));
    // A processor's speed is at the mercy of other processes, and its boost is meant to end.
    if (json_is_false(json_object_get(device_of(run->view), "host")))
        gate_on_sag(stage, &run->logbook, start - run->start);
    gate_on_baseline(stage, run->view);
    end_stage(run, stage, start);
}

static void before_cases(void *context, const run_view *view) {
    qualification *run = context;
    run->earlier = journal_get(view->journal, "stages");
    run->start = seconds_now();
    monitor_start(run->monitor, device_of(view), run->start, view->workers->settings.timeout);
    json_decref(read_health(run));
    run->cases_start = seconds_now();
}

// One card can reject its node, but cannot accept one that has others.
static void describe_node(const qualification *run, json_t *node) {
    double found = cards_found(&run->logbook.facts, &run->request->place);
    if (!isnan(found))
        json_object_set_new(node, "cards_found", json_integer((json_int_t)found));
    if (policy_cards(&run->policy))
        json_object_set_new(node, "cards_expected", json_integer(policy_cards(&run->policy)));
    if (text_is(node, "verdict", "accepted") && (found > 1 || run->view->has_neighbours)) {
        json_object_set_new(node, "verdict", json_string("inconclusive"));
        json_object_set_new(node, "reason", json_string("this report is of one of its cards"));
    }
}

// What was asked of the card, which must be the same throughout a fleet.
static void describe_terms(const qualification *run, json_t *acceptance) {
    if (run->request->policy) {
        json_object_set_new(acceptance, "policy", text_to_json(run->request->policy));
        json_object_set_new(acceptance, "rules", policy_to_json(&run->policy));
    }
    phrase level = phrase_of("%s", run->level.name);
    if (run->chosen) {
        APPEND(level.text, ", only health%s", is_chosen(run, "conformance") ? " + conformance" : "");
        for (int i = 0; stage_name_at(i); i++)
            if (is_chosen(run, stage_name_at(i)))
                APPEND(level.text, " + %s", stage_name_at(i));
    }
    json_object_set_new(acceptance, "level", json_string(level.text));
    if (is_chosen(run, "soak"))
        json_object_set_new(acceptance, "soak_seconds", json_real(run->options.duration));
}

static json_t *conclude(qualification *run) {
    const request *request = run->request;
    json_t *stages = run->stages;
    json_array_append_new(stages, read_health(run));
    json_array_insert_new(stages, 0, describe_identity(device_of(run->view), &run->logbook));
    if (request->policy)
        json_array_append_new(stages, policy_judge(&run->policy, stages));
    int cards = policy_cards(&run->policy);
    if (cards)
        json_array_append_new(stages, judge_node(&run->logbook.facts, &request->place, cards));
    summarise_stages(stages);
    json_t *acceptance = judge_stages(stages, !run->view->problem && !interrupted);
    describe_node(run, json_object_get(acceptance, "node"));
    describe_terms(run, acceptance);
    json_object_set_new(acceptance, "not_tested", list_untested(stages, run->view, request));
    return acceptance;
}

static json_t *after_cases(void *context, const run_view *view) {
    qualification *run = context;
    run->view = view;
    // The idle workers' memory is wanted for the test of it.
    worker_pool_stop(view->workers, 0);
    json_t *conformance = judge_cases(view);
    json_array_append_new(run->stages, conformance);
    if (device_of(view))
        end_stage(run, conformance, run->cases_start);
    for (int i = 0; stage_name_at(i); i++) {
        run->barrier = i * (1 + MOST_MEETINGS);
        meeting_wait(&run->meeting, run->barrier);
        run_stage(run, stage_name_at(i));
        for (reach reach = 0;
             reach < REACH_COUNT && strcmp(stage_name_at(i), "collectives") == 0 && is_chosen(run, "collectives");
             reach++)
            group_withdraw(&run->options.groups[reach]);
    }
    json_t *acceptance = conclude(run), *telemetry = describe_telemetry(&run->logbook);
    json_object_set(telemetry, "spans", run->spans);
    return json_pack("{s:o,s:O,s:o}", "acceptance", acceptance, "stages", run->stages, "telemetry", telemetry);
}

static assay_status settle_level(qualification *run, assay_error *error) {
    const request *request = run->request;
    spelling spelling = {.word = request->level ? request->level : "standard"};
    for (int i = 0; i < ASSAY_COUNT(levels); i++) {
        spelling_offer(&spelling, levels[i].name);
        if (strcasecmp(levels[i].name, spelling.word) == 0)
            run->level = levels[i];
    }
    if (!run->level.name)
        return spelling_refuse(&spelling, "level", error);
    if (request->duration > LONGEST_SOAK)
        return assay_fail(error, ASSAY_BAD_INPUT, "--duration: the limit is %.0f seconds, a week", LONGEST_SOAK);
    if (request->policy)
        TRY(policy_read(&run->policy, request->policy, error));
    run->options = (stage_options){.seed = request->seed,
                                   .memory_patterns = run->level.memory_patterns,
                                   .host_share = run->level.host_share / request->place.neighbours,
                                   .duration = request->duration > 0 ? request->duration : run->level.duration,
                                   .neighbours = request->place.neighbours,
                                   .links_are_ruled = policy_has(&run->policy, "between gpus")};
    for (reach reach = 0; reach < REACH_COUNT; reach++) {
        run->options.groups[reach] = group_of(request, reach);
        group_clear(&run->options.groups[reach]);
    }
    return ASSAY_OK;
}

static assay_status choose_stages(qualification *run, assay_error *error) {
    static const char *const others[] = {"health", "identity", "telemetry", "conformance"};
    phrase names = phrase_of("%s", run->request->stages);
    run->chosen = json_object();
    for (char *letter = names.text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    for (char *rest = names.text; rest;) {
        spelling spelling = {.word = trim(strsep(&rest, ","))};
        for (int i = 0; i < ASSAY_COUNT(others); i++)
            spelling_offer(&spelling, others[i]);
        for (int i = 0; stage_name_at(i); i++)
            spelling_offer(&spelling, stage_name_at(i));
        if (spelling.distance)
            return spelling_refuse(&spelling, "stage", error);
        json_object_set_new(run->chosen, spelling.word, json_true());
    }
    return ASSAY_OK;
}

static assay_status run_with_hook(qualification *run, int *exit_status, assay_error *error) {
    // It shows that the card runs a kernel at all.
    static const char *least_case[] = {"add f32 a=4096 b=4096 fill=signed"};
    TRY(settle_level(run, error));
    if (run->request->stages)
        TRY(choose_stages(run, error));
    request request = *run->request;
    if (!is_chosen(run, "conformance") && !request.paths.count && !request.lines.count)
        request.lines = (strings){least_case, 1};
    request.excuses_vendors = true;
    request.default_suite = run->level.suite;
    request.hook = &(run_hook){before_cases, after_cases, run};
    // The vendors' libraries are slow to load.
    bool multiplies = is_chosen(run, "conformance") || is_chosen(run, "numerics") || is_chosen(run, "compute") ||
                      is_chosen(run, "soak");
    if (request.settings.choice != BACKENDS_NAMED && multiplies)
        request.settings.choice = BACKENDS_ALL;
    return run_request(&request, exit_status, error);
}

assay_status qualify_request(const request *request, int *exit_status, assay_error *error) {
    qualification *run = calloc(1, sizeof *run);
    monitor *monitor = monitor_new();
    assay_status status = run && monitor ? ASSAY_OK : out_of_memory(error);
    if (status == ASSAY_OK) {
        run->request = request;
        run->monitor = monitor;
        run->stages = json_array();
        run->spans = json_array();
        run->meeting = meeting_join(request);
        status = run_with_hook(run, exit_status, error);
        meeting_leave(&run->meeting);
        json_decref(run->chosen);
        json_decref(run->stages);
        json_decref(run->spans);
    }
    if (monitor)
        monitor_stop(monitor);
    free(run);
    return status;
}
