// Gives each rank and each card its device, its share of the cores and its folder.
#include "run/launch.h"

#include "device/profile.h"
#include "fleet/fleet.h"
#include "fleet/hostlist.h"
#include "report/report.h"
#include "results/atomic_file.h"
#include "run/earlier_runs.h"
#include "run/plan.h"
#include <errno.h>
#include <fcntl.h>
#include <omp.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_CARDS = 64, NAP_MICROSECONDS = 20000 };
// Within this time of one rank's start, the others are taken to have started too.
static const double START_SECONDS = 2;

assay_status launch_merge(const request *request, const char *folder, FILE *console, int *exit_status,
                          assay_error *error) {
    json_t *environment = describe_request(request), *nodes = NULL;
    json_object_del(environment, "devices");
    assay_status status = request->nodes ? hostlist_read(request->nodes, &nodes, error) : ASSAY_OK;
    if (status == ASSAY_OK)
        status = fleet_merge(
            &(merge){folder, request->folder, environment, request->tolerance, request->cards == CARDS_ALL, nodes},
            error);
    json_decref(environment);
    json_decref(nodes);
    return status == ASSAY_OK ? report_run(request->folder, request->folder, console, exit_status, error) : status;
}

// A device is opened only in a worker, since a bad card may take its process with it.
static assay_status probe(const request *request, plan *plan, int index, assay_error *error) {
    settings settings = request->settings;
    settings.device.index = index;
    settings.choice = BACKENDS_NAMED;
    settings.backend_count = 1;
    strcpy(settings.backends[0], "reference");
    assay_status status = worker_pool_open(&plan->workers, &settings, error);
    worker_pool_close(&plan->workers);
    return status;
}

// Cards that cannot be opened count too. A broken driver fails at every index, and then one such card stands for all.
static assay_status count_cards(request *request, plan *plan, assay_error *error) {
    int count = 0, last_usable = -1;
    for (; count <= MOST_CARDS && !interrupted; count++) {
        assay_status status = probe(request, plan, count, error);
        if (status == ASSAY_BAD_INPUT)
            return status;
        if (status == ASSAY_DEVICE_ABSENT)
            break;
        last_usable = status == ASSAY_OK ? count : last_usable;
    }
    if (last_usable == MOST_CARDS)
        return assay_fail(error, ASSAY_BAD_INPUT, "there are more cards than the limit of %d", MOST_CARDS);
    request->place.cards = count > MOST_CARDS ? last_usable + 2 : (int)larger(count, 1);
    return ASSAY_OK;
}

// Rank N of a node takes card N, or card 0 where it is shown no other. Only shards take turns on too few cards.
static assay_status choose_local_card(request *request, plan *plan, assay_error *error) {
    if (!*request->settings.device.kind) {
        TRY(plan_device(plan, request, error));
        request->settings.device = plan->workers.settings.device;
        worker_pool_close(&plan->workers);
    }
    int wanted = request->place.local_rank, last = (int)smaller(wanted, MOST_CARDS);
    while (last > 0 && probe(request, plan, last, error) == ASSAY_DEVICE_ABSENT)
        last--;
    request->settings.device.index = last == 0 || request->shards_by_rank ? wanted % (last + 1) : wanted;
    return ASSAY_OK;
}

static assay_status choose_cards(request *request, assay_error *error) {
    if (request->cards == CARD_NAMED || (request->cards == CARD_BY_RANK && request->place.local_rank == 0))
        return ASSAY_OK;
    plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return out_of_memory(error);
    assay_status status = (request->cards == CARDS_ALL ? count_cards : choose_local_card)(request, plan, error);
    plan_free(plan);
    free(plan);
    return status;
}

// Workers inherit the variable.
static void share_cores(int64_t cores) {
    int threads = (int)larger(1, smaller(cores, profile_for_run().threads));
    omp_set_num_threads(threads);
    setenv("OMP_NUM_THREADS", phrase_of("%d", threads).text, true);
}

static assay_status announce(const request *request, const char *problem, assay_error *error) {
    json_t *environment = describe_request(request);
    assay_status status = card_announce(request->folder, environment, problem, error);
    json_decref(environment);
    return status;
}

// In memory that the card's process shares.
typedef struct card_run {
    request request;
    char folder[PATH_MAX];
    int claim; // on the folder, or -1
    pid_t pid;
    assay_status status;
    assay_error error;
} card_run;

static assay_status prepare_card(const request *request, int card, card_run *run, assay_error *error) {
    struct request *own = &run->request;
    *own = *request;
    own->settings.device.index = own->place.card = card;
    own->place.neighbours *= request->place.cards;
    own->folder = run->folder;
    own->outer = request;
    if (request->shards_by_rank) {
        own->shard += request->shards * card;
        own->shards *= request->place.cards;
    }
    TRY(path_in_folder(run->folder, request->folder, phrase_of("%s-%d", request->settings.device.kind, card).text,
                       error));
    // A rank has claimed all of its folder.
    if (!request->place.ranks)
        TRY(claim_folder(own, &run->claim, error));
    return announce(own, NULL, error);
}

static _Noreturn void become_card(card_run *run, command_body *body) {
    // In a group of its own, it hears of a Ctrl-C only once, from its parent.
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    share_cores(profile_for_run().threads / run->request.place.cards);
    int exit_status = EXIT_PASSED;
    run->error = NO_ERROR;
    run->status = body(&run->request, &exit_status, &run->error);
    fflush(NULL);
    _exit(0);
}

static void await_cards(card_run *runs, int count) {
    bool told = false;
    for (card_run *run = runs; run < runs + count;) {
        if (run->pid <= 0 || waitpid(run->pid, NULL, WNOHANG) != 0) {
            run++;
            continue;
        }
        bool tells = interrupted && !told;
        for (card_run *each = run; tells && each < runs + count; each++)
            if (each->pid > 0)
                kill(each->pid, SIGTERM);
        told |= tells;
        usleep(NAP_MICROSECONDS);
    }
}

static assay_status run_side_by_side(const request *request, command_body *body, card_run *runs, assay_error *error) {
    card_run *end = runs + request->place.cards;
    for (card_run *run = runs; run < end; run++)
        TRY(prepare_card(request, (int)(run - runs), run, error));
    fflush(NULL);
    for (card_run *run = runs; run < end; run++) {
        pid_t pid = fork();
        if (pid == 0)
            become_card(run, body);
        run->pid = pid;
        if (pid < 0)
            run->status =
                assay_fail(&run->error, ASSAY_SYSTEM_ERROR, "its process cannot be started: %s", strerror(errno));
    }
    await_cards(runs, request->place.cards);
    // Bad input is the command's, and is told once. Any other error is that card's, and goes into the report.
    assay_status status = ASSAY_OK;
    for (card_run *run = runs; run < end; run++) {
        if (run->status == ASSAY_BAD_INPUT && status == ASSAY_OK) {
            status = run->status;
            *error = run->error;
        }
        if (run->status != ASSAY_OK)
            announce(&run->request, run->error.detail, &NO_ERROR);
    }
    return status;
}

// The reports of one node must not pass for those of the fleet whose folder it was tested into.
static assay_status merge_with_others(const request *request, assay_error *error) {
    struct request whole = *request;
    whole.cards = CARD_NAMED;
    int exit_status = EXIT_PASSED;
    TRY(launch_merge(&whole, request->folder, NULL, &exit_status, error));
    fprintf(stderr, "assay: %s holds other runs too. Its reports are of each card's latest, and their verdict is: %s\n",
            request->folder, verdict_for_exit_status(exit_status));
    return ASSAY_OK;
}

static assay_status run_cards(const request *request, command_body *body, int *exit_status, assay_error *error) {
    size_t bytes = (size_t)request->place.cards * sizeof(card_run);
    card_run *runs = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (runs == MAP_FAILED)
        return out_of_memory(error);
    for (int i = 0; i < request->place.cards; i++)
        runs[i].claim = -1;
    assay_status status = run_side_by_side(request, body, runs, error);
    for (int i = 0; i < request->place.cards; i++)
        release_folder(runs[i].claim);
    munmap(runs, bytes);
    TRY(status);
    TRY(remove_run(request->folder, error));
    TRY(launch_merge(request, request->folder, request->place.ranks ? NULL : stdout, exit_status, error));
    return request->qualifies && !request->place.ranks && holds_other_runs(request) ? merge_with_others(request, error)
                                                                                    : ASSAY_OK;
}

// One card that is tested into a fleet's folder gets a folder of its own there, as each of a node's cards does.
static assay_status run_into_fleet(const request *request, command_body *body, int *exit_status, assay_error *error) {
    char folder[PATH_MAX];
    const device_name *device = &request->settings.device;
    phrase name = phrase_of("%s-%s-%d", node_name().text, or_else(device->kind, "card"), device->index);
    TRY(path_in_folder(folder, request->folder, name.text, error));
    struct request own = *request;
    own.folder = folder;
    own.outer = request;
    int claim = -1;
    assay_status status = claim_folder(&own, &claim, error);
    if (status == ASSAY_OK)
        status = body(&own, exit_status, error);
    release_folder(claim);
    return status == ASSAY_OK ? merge_with_others(request, error) : status;
}

static assay_status run_here(request *request, command_body *body, int *exit_status, assay_error *error) {
    TRY(choose_cards(request, error));
    if (request->qualifies && !request->place.ranks && !request->place.cards && holds_a_fleet(request->folder))
        return run_into_fleet(request, body, exit_status, error);
    return request->place.cards ? run_cards(request, body, exit_status, error) : body(request, exit_status, error);
}

static assay_status run_in_folder(request *request, command_body *body, int *exit_status, assay_error *error) {
    static const char *const verdicts[] = {
        [EXIT_PASSED] = "passed", [EXIT_WRONG] = "failed", [EXIT_NOT_RUN] = "inconclusive", [EXIT_SLOW] = "too slow"};
    TRY(announce(request, NULL, error));
    share_cores(sysconf(_SC_NPROCESSORS_ONLN) / request->place.neighbours);
    assay_status status = run_here(request, body, exit_status, error);
    if (status == ASSAY_OK)
        printf("rank %d of %d on %s: %s; reports in %s\n", request->place.rank, request->place.ranks, node_name().text,
               verdicts[*exit_status], request->folder);
    else if (!request->place.cards)
        announce(request, error->detail, &NO_ERROR);
    fflush(stdout);
    return status;
}

// A launcher may kill all ranks when one exits with a failure, and so one bad card would end the test of all others.
// Each rank holds a shared lock while it works, and one that has failed waits until no other holds it.
static assay_status run_rank(request *request, command_body *body, int *exit_status, assay_error *error) {
    char lock_path[PATH_MAX], folder[PATH_MAX];
    double started = seconds_now();
    TRY(make_folders(request->folder, error));
    TRY(path_in_folder(lock_path, request->folder, ".ranks", error));
    TRY(path_in_folder(folder, request->folder, phrase_of("rank-%d", request->place.rank).text, error));
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    flock(lock, LOCK_SH);
    struct request own = *request;
    own.folder = folder;
    own.outer = request;
    int claim = -1;
    assay_status status = claim_folder(&own, &claim, error);
    if (status == ASSAY_OK)
        status = run_in_folder(&own, body, exit_status, error);
    release_folder(claim);
    flock(lock, LOCK_UN);
    bool failed = status != ASSAY_OK || *exit_status != EXIT_PASSED;
    while (failed && !interrupted &&
           (seconds_now() < started + START_SECONDS || (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)))
        usleep(10 * NAP_MICROSECONDS);
    if (lock >= 0)
        close(lock);
    return status;
}

assay_status launch(request *request, command_body *body, int *exit_status, assay_error *error) {
    process_catch_signals();
    TRY(place_read(&request->place, error));
    if (request->shards_by_rank) {
        request->shard = request->place.rank;
        request->shards = (int)larger(request->place.ranks, 1);
    }
    return (request->place.ranks ? run_rank : run_here)(request, body, exit_status, error);
}
