// What a worker first tells the supervisor.
#include "worker/greeting.h"

#include "cases/generate_line.h"
#include "device/profile.h"
#include <sys/socket.h>

// All of AMD's cards that have no UUID give this, which must not make them one card.
#define NO_AMD_UUID "GPU-XX"

static json_t *describe_limits(const backend *backend, const assay_op *op) {
    json_t *limits = json_array();
    for (int piece = 0; piece < backend->piece_count; piece++) {
        const assay_backend *record = backend->pieces[piece].record;
        for (const assay_kernel *kernel = record->kernels; kernel < record->kernels + record->kernel_count; kernel++)
            if (kernel_dtypes(kernel, op))
                limits_add(limits, &(kernel_limits){kernel_dtypes(kernel, op), kernel->contiguous, kernel->alignment,
                                                    kernel->multiple});
    }
    return limits;
}

static json_t *describe_backend(session *session, int number) {
    const backend *backend = &session->backends[number];
    session_signal(session, backend->origin == PLUGIN_USER ? number : -1, "asking the backend for its version",
                   SETUP_TIMEOUTS);
    phrase version = backend_version(backend);
    session_signal(session, -1, "describing the device", SETUP_TIMEOUTS);
    json_t *ops = json_object(), *limits = json_object();
    const assay_op *op = NULL;
    for (int i = 0; (op = op_at(&session->registry.ops, i)); i++) {
        if (!backend_dtypes(backend, op))
            continue;
        json_object_set_new(ops, op->name, json_string(dtypes_phrase(backend_dtypes(backend, op)).text));
        json_object_set_new(limits, op->name, describe_limits(backend, op));
    }
    return json_pack("{s:o,s:o,s:b,s:b,s:o,s:o}", "name", text_to_json(backend->name), "version",
                     text_to_json(version.text), "vendor", backend->origin == PLUGIN_VENDOR, "plugin",
                     backend->origin == PLUGIN_USER, "ops", ops, "limits", limits);
}

static json_t *describe_device(session *session) {
    const assay_device_facts *facts = &session->device.facts;
    json_t *backends = json_array();
    for (int i = 0; i < session->backend_count; i++)
        json_array_append_new(backends, describe_backend(session, i));
    return json_pack("{s:s,s:o,s:o,s:o,s:o,s:o,s:o,s:i,s:I,s:b,s:b,s:o}", "device",
                     device_name_phrase(&session->settings->device).text, "name", text_to_json(facts->name), "uuid",
                     text_to_json(strcmp(facts->uuid, NO_AMD_UUID) == 0 ? "" : facts->uuid), "pci_address",
                     text_to_json(facts->pci_address), "architecture", text_to_json(facts->architecture), "driver",
                     text_to_json(facts->driver), "runtime", text_to_json(facts->runtime), "processors",
                     facts->processors, "memory_bytes", (json_int_t)facts->memory_bytes, "emulated",
                     session->device.driver->emulated, "host",
                     session->device.is_host && !session->device.driver->emulated, "backends", backends);
}

// What differs from one moment to the next.
static json_t *describe_state(const session *session) {
    const device *device = &session->device;
    int64_t memory = device_memory_bytes(device), available = device->driver->available_bytes(device->context);
    json_t *state = json_pack("{s:I,s:I,s:f}", "memory_bytes", (json_int_t)memory, "available_bytes",
                              (json_int_t)available, "pressure", pressure_of(available, memory));
    if (session->copy_rate == 0)
        return state;
    json_object_set_new(state, "copy_gbps", json_real(1e-9 * session->copy_rate));
    json_object_set_new(state, "gflops", json_object());
    for (assay_dtype dtype = 0; dtype < ASSAY_DTYPE_END; dtype++)
        if (session->flop_rates[dtype] > 0)
            json_object_set_new(json_object_get(state, "gflops"), dtype_name(dtype),
                                json_real(1e-9 * session->flop_rates[dtype]));
    return state;
}

static json_t *describe_notes(const registry *registry) {
    json_t *notes = json_array();
    for (int i = 0; i < registry->ops.added_count; i++) {
        const char *name = registry->ops.added[i]->name;
        if (built_in_op(name))
            json_array_append_new(notes, json_sprintf("In this run %s is a plugin's op. It keeps its own meaning, and "
                                                      "assay's op of that name and its cases are left out.",
                                                      name));
    }
    for (const loaded_plugin *loaded = registry->plugins; loaded < registry->plugins + registry->count; loaded++)
        if (loaded->plugin->note)
            json_array_append_new(notes,
                                  text_to_json(phrase_of("%s: %s", basename(loaded->path), loaded->plugin->note).text));
    return notes;
}

static json_t *describe_plugins(const registry *registry) {
    json_t *paths = json_array(), *imports = json_array(), *kinds = json_array(), *users = json_object();
    for (const loaded_plugin *loaded = registry->plugins; loaded < registry->plugins + registry->count; loaded++) {
        json_array_append_new(paths, text_to_json(loaded->path));
        for (const char *const *file = loaded->plugin->files; file && *file; file++)
            json_array_append_new(imports, text_to_json(*file));
        for (int i = 0; loaded->origin == PLUGIN_USER && i < loaded->plugin->backend_count; i++) {
            json_array_append_new(kinds, json_string(loaded->plugin->backends[i].device));
            json_object_set_new(users, loaded->plugin->backends[i].name, json_true());
        }
    }
    return json_pack("{s:o,s:o,s:o,s:o,s:o,s:b}", "plugins", paths, "imports", imports, "user_kinds", kinds,
                     "user_backends", users, "notes", describe_notes(registry), "adds_ops",
                     registry->ops.added_count > 0);
}

bool session_greet(session *session, assay_status status, const assay_error *error) {
    bool has_device = status == ASSAY_OK && session->device.driver;
    json_t *greeting = describe_plugins(&session->registry);
    json_object_update_new(
        greeting,
        json_pack("{s:i,s:o,s:o,s:o*,s:o*}", "status", status, "error", text_to_json(error->detail), "absent",
                  text_to_json(session->registry.absent), "device", has_device ? describe_device(session) : NULL,
                  "state",
                  has_device && session->settings->choice == BACKENDS_SURVEYED ? describe_state(session) : NULL));
    char *text = json_dumps(greeting, JSON_COMPACT);
    session_rest(session);
    bool sent = text && send(session->socket, text, strlen(text), MSG_NOSIGNAL) > 0;
    free(text);
    json_decref(greeting);
    return sent;
}
