// A whole run, from the request to the reports.
#include "run/run.h"

#include "results/atomic_file.h"
#include "results/card.h"
#include "run/plan.h"

#include "run/explore.h"
#include "run/follow_up.h"
#include "run/found_suite.h"
#include "run/pass.h"
#include "run/write_known.h"
#include <fnmatch.h>
#include <sys/stat.h>

// A user's backend that no case has tried must not be taken for right. Returns the problem, or NULL.
static const char *find_untried_backend(const recorder *recorder, const worker_pool *workers, assay_error *error) {
    const settings *settings = &workers->settings;
    EACH_MEMBER(brought, json_object_get(workers->greeting, "user_backends")) {
        bool is_here = false;
        for (int i = 0; i < workers->backend_count; i++)
            is_here |= strcmp(worker_pool_backend_name(workers, i), brought_key) == 0;
        bool was_tried = json_object_get(recorder->tried_backends, brought_key) ||
                         json_object_get(recorder->resumption.tried_backends, brought_key);
        if (was_tried || (!is_here && settings->choice == BACKENDS_NAMED))
            continue;
        if (is_here)
            assay_fail(error, ASSAY_UNSUPPORTED,
                       "no case has tried the backend %s: skips, empty tensors and calls that assay refused for it "
                       "show nothing of its kernels",
                       brought_key);
        else
            assay_fail(
                error, ASSAY_UNSUPPORTED,
                "no case has tried the backend %s, which is for another device: name the ones to run with --backend",
                brought_key);
        return error->detail;
    }
    return NULL;
}

static assay_status run_cases(const pass passes[2], plan *plan, assay_error *error) {
    recorder *recorder = passes[0].recorder;
    const place *place = &recorder->request->place;
    // Of many runs, the first speaks for all.
    if (place->rank == 0 && place->card == 0)
        recorder->progress = progress_start(stderr, pass_count_results(&passes[0]) + pass_count_results(&passes[1]));
    assay_status status = pass_run(&passes[0], error);
    if (status == ASSAY_OK)
        status = pass_run(&passes[1], error);
    progress_end(recorder->progress);
    recorder->progress = NULL;
    if (status == ASSAY_OK && recorder->request->explores)
        status = explore(&passes[0], &plan->list, error);
    if (recorder->request->settings.plugin_count)
        record_closing(recorder, passes[0].workers);
    for (int i = 0; i < 2 && status == ASSAY_OK; i++) {
        time_slow_cases_again(recorder, passes[i].workers);
        shrink_worst_failures(recorder, passes[i].workers, &plan->remote.ops);
    }
    return status;
}

// Why the run is incomplete, or NULL.
static const char *run_passes(plan *plan, worker_pool *host, recorder *recorder, assay_error *error) {
    const request *request = recorder->request;
    if (plan->device_status != ASSAY_OK)
        return plan->device_error.detail;
    if (!plan->list.count && !request->explores)
        return request->shards          ? "the shard has no cases"
               : request->filters.count ? "no case matches the filter"
                                        : "there are no cases to run";
    run_coverage coverage = {0};
    // A resumed run does not know which of the earlier cases its backends took.
    bool has_coverage = (plan->list.has_generated || request->explores) && !json_object_size(recorder->resumption.done);
    const pass passes[2] = {{recorder, &plan->workers, &plan->list, .coverage = has_coverage ? &coverage : NULL},
                            {recorder, host, &plan->list, .timed_only = true}};
    json_t *notes = json_deep_copy(json_object_get(plan->workers.greeting, "notes")), *not_offered = json_array();
    assay_status status = run_cases(passes, plan, error);
    if (status == ASSAY_OK && request->explores)
        status = keep_found_cases(recorder, notes, error);
    const char *problem = status != ASSAY_OK        ? error->detail
                          : interrupted             ? "the run was interrupted"
                          : reason_to_end(recorder) ? reason_to_end(recorder)
                                                    : find_untried_backend(recorder, &plan->workers, error);

    // Under a filter or in a shard, the cases that an entry is there for may not have run.
    if (!problem && !request->filters.count && request->shards <= 1 && !request->hook && !request->explores)
        record_stale_entries(recorder, &plan->workers, notes);
    pass_list_not_offered(&passes[0], not_offered);
    pass_list_not_offered(&passes[1], not_offered);
    journal_add_keys(recorder->journal, json_pack("{s:o*,s:o}", "notes", notes, "not_offered", not_offered));
    if (has_coverage)
        journal_add_keys(
            recorder->journal,
            json_pack("{s:o}", "coverage", run_coverage_to_json(&coverage, worker_pool_device(&plan->workers))));
    run_coverage_free(&coverage);
    return problem;
}

// `bench` on a GPU times the CPU's backends too, unless other runs share the CPU.
static void open_host(plan *plan, const request *request, worker_pool *host) {
    if (!request->bench || plan->device_status != ASSAY_OK || !plan->list.on_gpu || request->place.neighbours > 1)
        return;
    assay_error *error = &plan->device_error;
    plan->device_status = worker_pool_open(
        host, &(settings){.device.kind = "cpu", .choice = BACKENDS_ALL, .timeout = request->settings.timeout}, error);
    if (plan->device_status != ASSAY_OK)
        error_at(error, "device cpu");
}

static bool is_same_file(const char *one, const char *other) {
    struct stat first, second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static assay_status protect_baseline(const request *request, assay_error *error) {
    for (const struct request *each = request; each; each = each->outer) {
        char path[PATH_MAX];
        TRY(path_in_folder(path, each->folder, RESULTS_FILE, error));
        if (is_same_file(request->baseline, path) || is_same_file(request->baseline, each->folder))
            return assay_fail(error, ASSAY_BAD_INPUT,
                              "this run would replace its baseline, %s: copy that elsewhere, or give another --out",
                              request->baseline);
    }
    return ASSAY_OK;
}

static assay_status load_baseline(recorder *recorder, const plan *plan, json_t *environment, assay_error *error) {
    const request *request = recorder->request;
    const json_t *device = json_object_get(plan->workers.greeting, "device");
    baseline *baseline = &recorder->baseline;
    TRY(protect_baseline(request, error));
    TRY(baseline_load(baseline, request->baseline, device, request->force, error));
    json_object_set_new(environment, "baseline",
                        json_pack("{s:o,s:s,s:f}", "path", text_to_json(request->baseline), "model",
                                  card_model(baseline->header), "tolerance", request->tolerance));
    // A gate that holds nothing would always be passed.
    bool holds = !device || (request->hook && json_array_size(json_object_get(baseline->header, "stages")));
    for (const listed_case *listed = plan->list.cases; listed < plan->list.cases + plan->list.count; listed++)
        for (int i = 0; listed->timed && i < plan->workers.backend_count; i++)
            holds |= !isnan(
                baseline_speed(baseline, device, worker_pool_backend_name(&plan->workers, i), listed->name).value);
    return holds ? ASSAY_OK
                 : assay_fail(error, ASSAY_BAD_INPUT, "the baseline %s has none of the cases that this run times",
                              request->baseline);
}

static assay_status open_journal(recorder *recorder, plan *plan, json_t *environment, assay_error *error) {
    const request *request = recorder->request;
    earlier_run *earlier = &recorder->resumption.earlier;
    if (request->baseline)
        TRY(load_baseline(recorder, plan, environment, error));
    plan_shard(plan, request);
    assay_status status =
        request->resume ? resumption_open(&recorder->resumption, request->folder, environment, &recorder->known, error)
                        : ASSAY_OK;
    if (status == ASSAY_DEVICE_FAULT)
        APPEND(error->detail, ": %s", plan->device_error.detail);
    TRY(status);
    // Only now is it known that the input is good.
    for (const struct request *outer = request->outer; outer; outer = outer->outer)
        TRY(remove_run(outer->folder, error));
    TRY(journal_open(request->folder, environment, earlier->header ? earlier : NULL, &recorder->journal, error));
    earlier_run_close(earlier);
    recorder->failed = tally_exit_status(journal_tally(recorder->journal), true) == EXIT_WRONG;
    return ASSAY_OK;
}

// The cases, and the command's own work around them. Returns why the run is incomplete, or NULL.
static const char *work(plan *plan, worker_pool *host, recorder *recorder, assay_error *cause) {
    const request *request = recorder->request;
    const run_hook *hook = request->hook;
    run_view view = {.workers = &plan->workers,
                     .journal = recorder->journal,
                     .tally = journal_tally(recorder->journal),
                     .baseline = recorder->baseline.header,
                     .tolerance = request->tolerance,
                     .has_neighbours = request->place.neighbours > 1};
    if (hook)
        hook->before(hook->context, &view);
    const char *problem = view.problem = run_passes(plan, host, recorder, cause);
    if (hook) {
        journal_add_keys(recorder->journal, hook->after(hook->context, &view));
        problem = !problem && interrupted ? "the run was interrupted" : problem;
    }
    if (problem && interrupted)
        journal_add_keys(recorder->journal, json_pack("{s:b}", "interrupted", true));
    return problem;
}

// A mistyped glob would switch the gate off. Under a filter, the cases that it is there for may just be left out.
static assay_status check_required(const request *request, const case_list *list, assay_error *error) {
    for (int i = 0; i < request->required.count && !request->filters.count && !request->explores; i++) {
        int64_t at = 0;
        while (at < list->count && fnmatch(request->required.at[i], list->cases[at].name, FNM_CASEFOLD) != 0)
            at++;
        if (at == list->count)
            return assay_fail(error, ASSAY_BAD_INPUT, "--require: no case matches '%.200s'", request->required.at[i]);
    }
    return ASSAY_OK;
}

static assay_status read_known_lists(const request *request, known_list *known, assay_error *error) {
    for (int i = 0; i < request->known.count; i++)
        TRY(known_read(known, request->known.at[i], error));
    known->given_count = known->count;
    return request->excuses_vendors ? known_read(known, home_path(VENDOR_FAULTS).text, error) : ASSAY_OK;
}

static assay_status run_plan(plan *plan, worker_pool *host, recorder *recorder, int *exit_status, assay_error *error) {
    const request *request = recorder->request;
    bool stands_alone = !request->place.ranks && !request->place.cards;
    if (request->write_known && !stands_alone)
        return assay_fail(error, ASSAY_BAD_INPUT, "--write-known takes one run, not one for each rank or card");
    if (request->write_known)
        TRY(require_writable(request->write_known, error));
    TRY(plan_device(plan, request, error));
    TRY(read_known_lists(request, &recorder->known, error));

    TRY(plan_cases(plan, request, error));
    TRY(check_required(request, &plan->list, error));
    open_host(plan, request, host);
    json_t *environment = describe_environment(request, &plan->list, (const worker_pool *[]){&plan->workers, host}, 2);
    assay_status status = open_journal(recorder, plan, environment, error);
    json_decref(environment);
    TRY(status);
    assay_error cause = NO_ERROR;
    const char *problem = work(plan, host, recorder, &cause);
    if (problem && !recorder->failed && recorder->status == ASSAY_OK && !request->place.cards)
        fprintf(stderr, "assay: %s\n", problem);
    // A wrong result outranks a report that could not be written.
    *exit_status = tally_exit_status(journal_tally(recorder->journal), false);
    if (journal_close(recorder->journal, problem, error) != ASSAY_OK) {
        APPEND(error->detail, ". The results so far are kept for --resume");
        return error->category;
    }
    // The reports take over its memory.
    case_list_free(&plan->list);
    plan->list = (case_list){0};
    TRY(report_run(request->folder, request->folder, stands_alone ? stdout : NULL, exit_status, error));
    if (request->write_known && problem)
        fprintf(stderr, "assay: %s is not written, since the run is incomplete\n", request->write_known);
    return request->write_known && !problem ? write_known(request->folder, request->write_known, error) : ASSAY_OK;
}

assay_status run_request(const request *request, int *exit_status, assay_error *error) {
    struct {
        plan plan;
        worker_pool host;
        recorder recorder;
    } *run = calloc(1, sizeof *run);
    if (!run)
        return out_of_memory(error);
    run->recorder = (recorder){.request = request,
                               .known.ops = &run->plan.remote.ops,
                               .groups = json_object(),
                               .tried_backends = json_object(),
                               .smallest_lines = json_object()};
    assay_status status = run_plan(&run->plan, &run->host, &run->recorder, exit_status, error);
    recorder_free(&run->recorder);
    worker_pool_close(&run->host);
    plan_free(&run->plan);

    free(run);
    return status;
}
