// A whole run, from the request to the reports.
#include "run/run.h"

#include "run/plan.h"
#include "run/record.h"
#include <omp.h>

// Some of the cases, on one device.
typedef struct pass {
    recorder *recorder;
    const crew *crew;
    const listed_case **cases;
    int threads;
} pass;

static unsigned backends_for(const crew *crew, const listed_case *listed) {
    const json_t *backends = json_object_get(json_object_get(crew->greeting, "device"), "backends");
    unsigned set = (1U << crew->backend_count) - 1;
    // `reference` comes last. Unless it is named alone, it gets only the golden files.
    const char *last =
        json_string_value(json_object_get(json_array_get(backends, (size_t)crew->backend_count - 1), "name"));
    return listed->source && crew->backend_count > 1 && strcmp(last, "reference") == 0 ? set >> 1 : set;
}

static void describe_case(void *context, int64_t index, job *job) {
    const pass *pass = context;
    const request *request = pass->recorder->request;
    const listed_case *listed = pass->cases[index];
    job->seed = request->seed;
    job->backends = backends_for(pass->crew, listed);
    job->threads = pass->threads;
    job->repeats = request->repeats;
    job->is_golden = !listed->source;
    job->only_fill = listed->only_fill;
    job->saves = false;
    snprintf(job->text, sizeof job->text, "%s", job->is_golden ? listed->path : listed->name);
}

static bool deliver_case(void *context, int64_t index, unsigned backends, answer *answers) {
    const pass *pass = context;
    recorder *recorder = pass->recorder;
    job job;
    describe_case(context, index, &job);
    for (int i = 0; i < pass->crew->backend_count; i++)
        if (backends >> i & 1)
            record_answer(recorder, pass->crew, pass->cases[index], &job, i, &answers[i]);
    return recorder->status == ASSAY_OK && !(recorder->failed && recorder->request->fail_fast);
}

// The pass on the host that follows a GPU's bench has no plugins, so none of their ops.
static bool is_in_pass(const listed_case *listed, bool timed_only) {
    return !timed_only || (listed->timed && op_named(&(op_set){0}, listed->op->name));
}

typedef enum tier { TINY, SMALL, ALONE, TIER_COUNT } tier;

// Cases run side by side on a core each. Large and timed ones have the machine to themselves, and so do a plugin's
// middling ones on the host, whose threads race only when it has several cores.
static tier tier_of(const listed_case *listed, const case_list *list) {
    if (listed->timed || listed->work > (list->has_plugin && !list->on_gpu ? 4e6 : 64e6))
        return ALONE;
    return list->on_gpu && listed->work < 16e3 ? TINY : SMALL;
}

// Processes take turns on a GPU, and a turn costs more than a tiny case. A few pay only while others can judge.
static int workers_for(tier tier, const request *request, const case_list *list) {
    int usual = (int)smaller(omp_get_max_threads(), !list->on_gpu ? MAX_WORKERS : tier == TINY ? 1 : 4);
    return tier == ALONE ? 1 : request->jobs ? request->jobs : usual;
}

static assay_status run_pass(recorder *recorder, crew *crew, const case_list *list, bool timed_only,
                             assay_error *error) {
    const request *request = recorder->request;
    pass pass = {recorder, crew, (const listed_case **)calloc((size_t)list->count + 1, sizeof(const listed_case *)), 1};
    if (!pass.cases)
        return out_of_memory(error);
    assay_status status = ASSAY_OK;
    for (tier tier = 0; tier < TIER_COUNT; tier++) {
        workload workload = {
            .describe = describe_case, .deliver = deliver_case, .context = &pass, .one_at_a_time = tier == ALONE};
        for (const listed_case *listed = list->cases; listed < list->cases + list->count; listed++)
            if (is_in_pass(listed, timed_only) && tier_of(listed, list) == tier)
                pass.cases[workload.count++] = listed;
        workload.workers = (int)smaller(workers_for(tier, request, list), divide_up(workload.count + 1, 16));
        pass.threads = (int)larger(1, omp_get_max_threads() / workload.workers);
        workload.abandoned =
            status != ASSAY_OK || recorder->status != ASSAY_OK || (recorder->failed && request->fail_fast);
        assay_status ran = crew_run(crew, &workload, error);
        status = status == ASSAY_OK ? ran : status;
        crew_close(&recorder->spare);
    }
    free((void *)pass.cases);
    return status;
}

static int64_t count_results(const crew *crew, const case_list *list, bool timed_only) {
    int64_t count = 0;
    for (const listed_case *listed = list->cases; crew->backend_count && listed < list->cases + list->count; listed++)
        count += is_in_pass(listed, timed_only) ? __builtin_popcount(backends_for(crew, listed)) : 0;
    return count;
}

// Why the run is incomplete, or NULL.
static const char *run_passes(plan *plan, crew *host, recorder *recorder, assay_error *error) {
    const request *request = recorder->request;
    if (plan->device_status != ASSAY_OK)
        return plan->device_error.detail;
    if (!plan->list.count)
        return request->filters.count ? "no case matches the filter" : "there are no cases to run";
    recorder->progress =
        progress_start(stderr, count_results(&plan->crew, &plan->list, false) + count_results(host, &plan->list, true));
    assay_status status = run_pass(recorder, &plan->crew, &plan->list, false, error);
    if (status == ASSAY_OK && host->backend_count)
        status = run_pass(recorder, host, &plan->list, true, error);
    const char *problem = status != ASSAY_OK                       ? error->detail
                          : interrupted                            ? "the run was interrupted"
                          : recorder->failed && request->fail_fast ? "--fail-fast ended the run at its first failure"
                                                                   : NULL;
    // Under a filter, the cases that an entry is there for may not have run.
    if (!problem && !request->filters.count && !request->hook)
        record_stale_entries(recorder, &plan->crew);
    progress_end(recorder->progress);
    return problem;
}

// `bench` on a GPU times the CPU's backends too.
static void open_host(plan *plan, const request *request, crew *host) {
    if (!request->bench || plan->device_status != ASSAY_OK || !plan->list.on_gpu)
        return;
    assay_error *error = &plan->device_error;
    plan->device_status = crew_open(
        host, &(settings){.device.kind = "cpu", .choice = BACKENDS_ALL, .timeout = request->settings.timeout}, error);
    if (plan->device_status != ASSAY_OK)
        error_at(error, "device cpu");
}

static assay_status run_plan(plan *plan, crew *host, recorder *recorder, int *exit_status, assay_error *error) {
    const request *request = recorder->request;
    for (int i = 0; i < request->known.count; i++)
        TRY(known_read(recorder->known, request->known.at[i], error));
    TRY(plan_device(plan, request, error));
    TRY(plan_cases(plan, request, error));
    open_host(plan, request, host);
    json_t *environment = describe_environment(request, &plan->list, (const crew *[]){&plan->crew, host}, 2);
    assay_status status = journal_open(request->folder, environment, &recorder->journal, error);
    json_decref(environment);
    TRY(status);
    assay_error cause = NO_ERROR;
    const run_hook *hook = request->hook;
    run_view view = {.crew = &plan->crew, .tally = journal_tally(recorder->journal)};
    if (hook)
        hook->before(hook->context, &view);
    const char *problem = view.problem = run_passes(plan, host, recorder, &cause);
    if (hook) {
        journal_add_keys(recorder->journal, hook->after(hook->context, &view));
        problem = !problem && interrupted ? "the run was interrupted" : problem;
    }
    if (problem && !recorder->failed)
        fprintf(stderr, "assay: %s\n", problem);
    status = journal_close(recorder->journal, recorder->ceilings,
                           recorder->status != ASSAY_OK ? recorder->error.detail : problem, error);
    return status == ASSAY_OK ? report_run(request->folder, stdout, exit_status, error) : status;
}

assay_status run_request(const request *request, int *exit_status, assay_error *error) {
    struct {
        plan plan;
        crew host;
        recorder recorder;
        known_list known;
    } *run = calloc(1, sizeof *run);
    if (!run)
        return out_of_memory(error);
    run->recorder = (recorder){.request = request, .ops = &run->plan.registry.ops, .known = &run->known};
    process_catch_signals();
    assay_status status = run_plan(&run->plan, &run->host, &run->recorder, exit_status, error);
    // A wrong result outranks a report that could not be written.
    if (status != ASSAY_OK && run->recorder.failed)
        *exit_status = EXIT_WRONG;
    recorder_free(&run->recorder);
    crew_close(&run->host);
    plan_free(&run->plan);
    known_free(&run->known);
    free(run);
    return status;
}
