// One pass over the cases, on one device.
#include "run/pass.h"

#include "device/profile.h"
#include "run/caller.h"

static bool is_reference(const pass *pass, int backend) {
    return strcmp(worker_pool_backend_name(pass->workers, backend), "reference") == 0;
}

// The pass on the host that follows a GPU's bench has no plugins, so none of their ops.
static bool is_in_pass(const pass *pass, const listed_case *listed) {
    return !pass->timed_only || (listed->timed && !listed->only_on_gpu && op_is_built_in(listed->op));
}

// A required case goes to such a backend all the same, and fails there.
static bool is_not_offered(const pass *pass, int backend, const listed_case *listed) {
    const json_t *ops = json_object_get(worker_pool_backend(pass->workers, backend), "ops");
    return !json_object_get(ops, listed->op->name) && !is_reference(pass, backend) &&
           !is_required(pass->recorder->request, listed->name);
}

// Those that have yet to run the case. `reference` gets only the golden files, unless it is named alone.
static unsigned backends_for(const pass *pass, const listed_case *listed) {
    const worker_pool *workers = pass->workers;
    unsigned set = 0;
    for (int i = 0; i < workers->backend_count && is_in_pass(pass, listed); i++) {
        bool is_for_others = listed->source && workers->backend_count > 1 && is_reference(pass, i);
        if (!is_for_others && !is_not_offered(pass, i, listed) &&
            !resumption_has(&pass->recorder->resumption, listed->name, worker_pool_backend_name(workers, i)))
            set |= 1U << i;
    }
    return set;
}

int64_t pass_count_results(const pass *pass) {
    int64_t count = 0;
    for (int64_t i = 0; i < pass->list->count; i++)
        count += __builtin_popcount(backends_for(pass, &pass->list->cases[i]));
    return count;
}

void pass_list_not_offered(const pass *pass, json_t *backends) {
    const case_list *list = pass->list;
    for (int i = 0; i < pass->workers->backend_count; i++) {
        json_t *ops = json_object();
        for (const listed_case *listed = list->cases; listed < list->cases + list->count; listed++)
            if (is_in_pass(pass, listed) && is_not_offered(pass, i, listed))
                json_object_set_new(ops, listed->op->name, json_integer(count_at(ops, listed->op->name) + 1));
        if (json_object_size(ops))
            json_array_append_new(backends, json_pack("{s:s,s:s,s:O}", "device",
                                                      text_at(worker_pool_device(pass->workers), "device"), "backend",
                                                      worker_pool_backend_name(pass->workers, i), "ops", ops));
        json_decref(ops);
    }
}

// The cases of one size.
typedef struct tier_run {
    const pass *pass;
    const listed_case **cases;
    int threads;
} tier_run;

static void describe_case(void *context, int64_t index, job *job) {
    const tier_run *run = context;
    const request *request = run->pass->recorder->request;
    const listed_case *listed = run->cases[index];
    job->seed = request->seed;
    job->backends = backends_for(run->pass, listed);
    job->threads = run->threads;
    job->repeats = request->repeats;
    job->is_golden = !listed->source;
    job->only_fill = listed->only_fill;
    job->saves = false;
    snprintf(job->text, sizeof job->text, "%s", job->is_golden ? listed->path : listed->name);
}

const char *reason_to_end(const recorder *recorder) {
    if (recorder->failed && recorder->request->fail_fast)
        return "--fail-fast ended the run at its first failure";
    // The card is rejected by now, and a timeout for each further case could take days.
    return recorder->request->qualifies && recorder->hangs >= 3 ? "the cases ended at the third hang" : NULL;
}

bool may_go_on(const recorder *recorder) {
    return recorder->status == ASSAY_OK && !reason_to_end(recorder);
}

// A hang is not counted among the failures, since its neighbours would each cost a timeout.
static void note_case(const pass *pass, const listed_case *listed, unsigned backends, const answer *answers) {
    unsigned takers = 0;
    bool has_failed = false;
    for (int i = 0; i < pass->workers->backend_count; i++) {
        if (!(backends >> i & 1))
            continue;
        takers |= (unsigned)(outcome_verdict(answers[i].outcome) != VERDICT_SKIP) << i;
        has_failed |= answers[i].outcome == OUTCOME_WRONG || answers[i].outcome == OUTCOME_CRASH;
    }
    test_case parsed;
    if (pass->coverage && takers && read_covered_case(pass->list, listed, &parsed))
        run_coverage_add(pass->coverage, &parsed, takers);
    if (pass->observe)
        pass->observe(pass->context, listed, takers, has_failed);
}

static bool deliver_case(void *context, int64_t index, unsigned backends, answer *answers) {
    const tier_run *run = context;
    const listed_case *listed = run->cases[index];
    for (int i = 0; i < run->pass->workers->backend_count; i++)
        if (backends >> i & 1)
            record_answer(run->pass->recorder, run->pass->workers, i, result_of_case(listed),
                          listed->source ? NULL : listed->path, &answers[i]);
    note_case(run->pass, listed, backends, answers);
    return may_go_on(run->pass->recorder);
}

typedef enum tier { TINY, SMALL, ALONE, TIER_COUNT } tier;

// Cases run side by side on a core each. Large and timed ones have the machine to themselves, and so do a plugin's
// middling ones on the host, whose threads race only when it has several cores.
static tier tier_of(const listed_case *listed, const case_list *list) {
    if (listed->timed || listed->work > (list->has_plugin && !list->on_gpu ? 4e6 : 64e6))
        return ALONE;
    return list->on_gpu && listed->work < 128e3 ? TINY : SMALL;
}

// Processes take turns on a GPU, and a turn costs more than a tiny case. A few pay only while others can judge.
static int workers_for(tier tier, const request *request, const case_list *list, int recommended) {
    int usual = (int)smaller(recommended, !list->on_gpu ? MAX_WORKERS : tier == TINY ? 1 : 8);
    return tier == ALONE || caller_is_worker(&request->settings) ? 1 : request->jobs ? request->jobs : usual;
}

assay_status pass_run(const pass *pass, assay_error *error) {
    const case_list *list = pass->list;
    if (!pass->workers->backend_count)
        return ASSAY_OK;
    tier_run run = {pass, (const listed_case **)calloc((size_t)list->count + 1, sizeof(const listed_case *)), 1};
    if (!run.cases)
        return out_of_memory(error);
    assay_status status = ASSAY_OK;
    assay_profile machine = profile_for_run();
    for (tier tier = 0; tier < TIER_COUNT; tier++) {
        workload workload = {.describe = describe_case,
                             .deliver = deliver_case,
                             .context = &run,
                             .one_at_a_time = tier == ALONE,
                             .abandoned = status != ASSAY_OK || !may_go_on(pass->recorder)};
        for (const listed_case *listed = list->cases; listed < list->cases + list->count; listed++)
            if ((pass->keeps_workers ? SMALL : tier_of(listed, list)) == tier && backends_for(pass, listed))
                run.cases[workload.count++] = listed;
        if (!workload.count)
            continue;
        workload.worker_count = (int)smaller(workers_for(tier, pass->recorder->request, list, machine.workers),
                                             pass->keeps_workers ? MAX_WORKERS : divide_up(workload.count + 1, 16));
        run.threads = (int)larger(1, machine.threads / workload.worker_count);
        assay_status ran = worker_pool_run(pass->workers, &workload, error);
        status = status == ASSAY_OK ? ran : status;
    }
    free((void *)run.cases);
    return status;
}
