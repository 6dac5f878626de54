// What a worker process keeps open from case to case: plugins, a device, its backends and memory.
#include "worker/session.h"

#include "device/timing.h"
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

// A process that a plugin forks must not answer for the worker.
static void close_socket(void) {
    close(WORKER_SOCKET);
}

bool session_join(session *session, settings *settings, int socket, heartbeat *heartbeat) {
    *session = (struct session){.settings = settings, .socket = socket, .heartbeat = heartbeat, .active_backend = -1};
    if (recv(socket, settings, sizeof *settings, 0) != sizeof *settings)
        return false;
    standard_streams_save(session->standard_streams);
    process_state_capture(&session->own_state, true);
    return true;
}

bool session_connect(session *session, settings *settings) {
    heartbeat *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, WORKER_HEARTBEAT, 0);
    if (shared == MAP_FAILED || !session_join(session, settings, WORKER_SOCKET, shared)) {
        fputs("assay: `worker` is for assay's own use\n", stderr);
        return false;
    }
    fcntl(WORKER_SOCKET, F_SETFD, FD_CLOEXEC);
    pthread_atfork(NULL, NULL, close_socket);
    setvbuf(stdout, NULL, _IOLBF, 0);
    return true;
}

static void begin_step(const session *session, int backend, const char *doing, double timeouts) {
    heartbeat *heartbeat = session->heartbeat;
    heartbeat->step++;
    // A short timeout is meant for kernels, and must not cut short the harness or a device's start.
    heartbeat->allowed = fmax(timeouts * session->settings->timeout, backend < 0 ? 600 : 0);
    heartbeat->backend = backend;
    *heartbeat->doing = '\0';
    APPEND(heartbeat->doing, "%s", doing);
}

// NULL where it is not known: plugins load in assay's state, and their devices and ops run in it.
static const process_state *present_state(const session *session) {
    if (session->active_backend >= 0)
        return &session->backend_states[session->active_backend];
    bool is_known = session->backend_count > 0;
    for (const loaded_plugin *each = session->registry.plugins;
         each < session->registry.plugins + session->registry.count; each++)
        is_known &= each->origin != PLUGIN_USER || (!each->plugin->device_count && !each->plugin->op_count);
    return is_known ? &session->own_state : NULL;
}

static void switch_state(session *session, int backend) {
    bool is_users =
        backend >= 0 && backend < session->backend_count && session->backends[backend].origin == PLUGIN_USER;
    int wanted = is_users ? backend : -1;
    if (!session->settings->plugin_count || (is_users && wanted == session->active_backend))
        return;
    if (session->active_backend >= 0)
        process_state_capture(&session->backend_states[session->active_backend], false);
    standard_streams_restore(session->standard_streams);
    process_state_apply(is_users ? &session->backend_states[wanted] : &session->own_state, present_state(session));
    session->active_backend = wanted;
}

void session_signal(session *session, int backend, const char *doing, double timeouts) {
    switch_state(session, backend);
    begin_step(session, backend, doing, timeouts);
}

void session_rest(session *session) {
    switch_state(session, -1);
    session->heartbeat->allowed = 0;
    session->heartbeat->backend = -1;
}

_Noreturn void session_abandon(const session *session, const assay_error *error) {
    APPEND(session->heartbeat->last_words, "%s", *error->detail ? error->detail : status_name(error->category));
    if (session->way_out)
        longjmp(*session->way_out, 1);
    fflush(NULL);
    _exit(1);
}

assay_status session_load_plugins(session *session, assay_error *error) {
    const settings *settings = session->settings;
    for (int i = 0; i < settings->plugin_count; i++) {
        session_signal(session, 0, phrase_of("loading %s", basename(settings->plugins[i].text)).text, SETUP_TIMEOUTS);
        TRY(registry_load(&session->registry, settings->plugins[i].text, PLUGIN_USER, error));
        process_state_capture(&session->plugin_states[i], true);
    }
    return ASSAY_OK;
}

static assay_status open_devices(session *session, assay_error *error) {
    const settings *settings = session->settings;
    registry *registry = &session->registry;

    session_signal(session, -1, "opening the device", SETUP_TIMEOUTS);
    TRY(device_open(registry, &settings->device, &session->device, error));
    TRY(device_open(registry, &(device_name){.kind = "cpu"}, &session->host, error));
    const char *kind = settings->device.kind;
    TRY(registry_load_own(registry, phrase_of("%s-*", kind).text, PLUGIN_OWN, error));
    if (strcmp(kind, "cpu") != 0)
        TRY(registry_load_own(registry, "cpu-reference", PLUGIN_OWN, error));
    if (!registry_reference(registry, built_in_op("add")))
        return assay_fail(error, ASSAY_DEVICE_FAULT, "the reference is not built: run `make cpu`");
    return ASSAY_OK;
}

static int find_backends(session *session) {
    backend *offered = session->offered;
    int count = backends_find(&session->registry, &session->device, offered, ASSAY_COUNT(session->offered) - 1);
    offered[count] = (backend){.name = "reference", .device = &session->host};
    return session->offered_count = count + 1;
}

static backend *backend_named(session *session, const char *name) {
    for (int i = 0; i < session->offered_count; i++)
        if (strcasecmp(session->offered[i].name, name) == 0)
            return &session->offered[i];
    return NULL;
}

static assay_status refuse_backend(const session *session, const char *name, assay_error *error) {
    phrase part = phrase_of("%s-%s", session->settings->device.kind, name);
    if (strstr(session->registry.absent, part.text))
        return assay_fail(error, ASSAY_DEVICE_ABSENT, "the backend %s is absent:\n%s", name, session->registry.absent);
    spelling spelling = {.word = name};
    for (int i = 0; i < session->offered_count; i++)
        spelling_offer(&spelling, session->offered[i].name);
    spelling_refuse(&spelling, phrase_of("backend for %s,", session->settings->device.kind).text, error);
    APPEND(error->detail, ". `make %s` builds all that can be built", session->settings->device.kind);
    return ASSAY_BAD_INPUT;
}

static bool wants_all(const settings *settings) {
    return settings->choice == BACKENDS_ALL || settings->choice == BACKENDS_SURVEYED;
}

static bool is_named(const settings *settings, const backend *backend) {
    for (int i = 0; i < settings->backend_count; i++)
        if (strcasecmp(settings->backends[i], backend->name) == 0)
            return true;
    return false;
}

static bool is_chosen(const session *session, const backend *backend, bool user_offers) {
    const settings *settings = session->settings;
    bool is_reference = !backend->piece_count;
    if (is_named(settings, backend) || wants_all(settings))
        return true;
    return settings->choice == BACKENDS_OWN &&
           (user_offers ? backend->origin == PLUGIN_USER : backend->origin == PLUGIN_OWN || is_reference);
}

// The user's plugins are the first in the registry.
static int plugin_of(const session *session, const assay_backend *record) {
    int number = 0;
    for (const loaded_plugin *loaded = session->registry.plugins; number + 1 < session->settings->plugin_count;
         loaded++, number++)
        if ((uintptr_t)record - (uintptr_t)loaded->plugin->backends < loaded->plugin->backend_count * sizeof *record)
            break;
    return number;
}

// Several files may each bring some kernels of one backend. Where two have the same, one might never run.
static assay_status refuse_twins(const session *session, const backend *backend, assay_error *error) {
    const assay_op *op = NULL;
    for (int later = 1; later < backend->piece_count; later++)
        for (int earlier = 0; earlier < later; earlier++) {
            const assay_backend *first = backend->pieces[earlier].record, *second = backend->pieces[later].record;
            int one = plugin_of(session, first), other = plugin_of(session, second);
            for (int i = 0; one != other && (op = op_at(&session->registry.ops, i)); i++)
                if (record_dtypes(first, op) & record_dtypes(second, op))
                    return assay_fail(error, ASSAY_BAD_INPUT,
                                      "%s and %s both have a kernel of %s in a backend named %s, and only the first "
                                      "would run: give one backend another name",
                                      session->settings->plugins[one].text, session->settings->plugins[other].text,
                                      op->name, backend->name);
        }
    return ASSAY_OK;
}

// A user's backend starts in the state that loading its plugin left.
static assay_status open_chosen(session *session, backend *backend, assay_error *error) {
    int number = session->backend_count++;
    session->backends[number] = *backend;
    if (backend->origin == PLUGIN_USER) {
        TRY(refuse_twins(session, backend, error));
        for (int i = 0; i < backend->piece_count; i++) {
            const process_state *loaded = &session->plugin_states[plugin_of(session, backend->pieces[i].record)];
            if (process_state_differs(loaded, &session->own_state))
                process_state_apply(loaded, NULL);
        }
        process_state_capture(&session->backend_states[number], true);
        session_signal(session, number, phrase_of("opening the backend %s", backend->name).text, SETUP_TIMEOUTS);
    }
    assay_status status = backend_open(backend, error);
    session->backends[number] = *backend;
    session_signal(session, -1, "opening the backends", SETUP_TIMEOUTS);
    if (status != ASSAY_DEVICE_ABSENT || backend->origin != PLUGIN_VENDOR || is_named(session->settings, backend))
        return status;
    // A library that is loaded at run time may be missing, like one that the build did not find.
    APPEND(session->registry.absent, "%s\n", error->detail);
    backend_close(backend);
    session->backend_count--;
    *error = NO_ERROR;
    return ASSAY_OK;
}

static assay_status choose_backends(session *session, assay_error *error) {
    const settings *settings = session->settings;
    find_backends(session);
    // Vendor libraries are slow to load, so they are loaded only when they are asked for.
    bool wants_vendors = wants_all(settings);
    for (int i = 0; i < settings->backend_count; i++)
        wants_vendors |= !backend_named(session, settings->backends[i]);
    if (wants_vendors)
        TRY(registry_load_own(&session->registry, phrase_of("%s-*", settings->device.kind).text, PLUGIN_VENDOR, error));
    int count = find_backends(session);
    for (int i = 0; i < settings->backend_count; i++)
        if (!backend_named(session, settings->backends[i]))
            return refuse_backend(session, settings->backends[i], error);
    bool user_offers = false;
    for (int i = 0; i < count; i++) {
        user_offers |= session->offered[i].origin == PLUGIN_USER;
        if (backend_named(session, session->offered[i].name) != &session->offered[i])
            return assay_fail(error, ASSAY_BAD_INPUT, "a plugin's backend has the name of another, %s",
                              session->offered[i].name);
    }
    // Running our kernels in place of the user's would give a pass that says nothing of theirs.
    if (settings->plugin_count && !user_offers && settings->choice < BACKENDS_NAMED)
        return assay_fail(error, ASSAY_DEVICE_ABSENT, "the plugins have no backend for it");
    for (backend *backend = session->offered; backend < session->offered + count; backend++) {
        bool chosen = is_chosen(session, backend, user_offers);
        if (chosen && session->backend_count == MAX_BACKENDS)
            return assay_fail(error, ASSAY_BAD_INPUT,
                              "there are more backends than the limit of %d: choose with --backend", MAX_BACKENDS);
        // Our own stay open for their ceilings.
        if (chosen)
            TRY(open_chosen(session, backend, error));
        else if (backend->origin == PLUGIN_OWN)
            TRY(backend_open(backend, error));
    }
    if (count == 1 && settings->choice < BACKENDS_NAMED)
        return assay_fail(error, ASSAY_DEVICE_FAULT, "no backend is built for it: run `make %s`",
                          settings->device.kind);
    return ASSAY_OK;
}

assay_status session_measure(session *session, unsigned dtypes, assay_error *error) {
    session_signal(session, -1, "measuring the device's ceilings", SETUP_TIMEOUTS);
    if (session->copy_rate == 0)
        TRY(measure_copy(&session->device, &session->copy_rate, error));
    for (assay_dtype dtype = 0; dtype < ASSAY_DTYPE_END; dtype++)
        if (dtypes & ASSAY_ONLY(dtype) && session->flop_rates[dtype] == 0)
            TRY(measure_flops(session->offered, session->offered_count, dtype, &session->flop_rates[dtype], error));
    return ASSAY_OK;
}

assay_status session_open(session *session, assay_error *error) {
    session->pool.device = &session->device;
    TRY(session_load_plugins(session, error));
    TRY(open_devices(session, error));
    TRY(choose_backends(session, error));
    bool measures = session->settings->measures && !session->device.driver->emulated;
    return measures ? session_measure(session, ASSAY_FLOATS, error) : ASSAY_OK;
}

void session_close(session *session) {
    int blamed_at_exit = -1;
    for (int i = 0; i < session->backend_count; i++) {
        if (session->backends[i].origin != PLUGIN_USER)
            continue;
        session_signal(session, i, "closing the backend", SETUP_TIMEOUTS);
        backend_close(backend_named(session, session->backends[i].name));
        blamed_at_exit = i;
    }
    session_signal(session, -1, "closing the device", SETUP_TIMEOUTS);
    for (int i = 0; i < session->offered_count; i++)
        backend_close(&session->offered[i]);
    pool_close(&session->pool);
    device_close(&session->device);
    device_close(&session->host);
    registry_free(&session->registry);
    process_state_free(&session->own_state);
    for (int i = 0; i < ASSAY_COUNT(session->standard_streams); i++)
        close(session->standard_streams[i]);
    for (int i = 0; i < MAX_BACKENDS; i++)
        process_state_free(&session->backend_states[i]);
    for (int i = 0; i < session->settings->plugin_count; i++) {
        process_state_free(&session->plugin_states[i]);
        // Python is never shut down, so what its libraries do at the exit is no fault of a module's.
        if (fnmatch("*.py", session->settings->plugins[i].text, FNM_CASEFOLD) == 0)
            blamed_at_exit = -1;
    }
    begin_step(session, blamed_at_exit, "running the plugins' destructors", SETUP_TIMEOUTS);
}
