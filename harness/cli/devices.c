// assay devices
#include "cli/cli.h"
#include "run/crew.h"

// Visits the devices of a kind, from the given index up to the first that is absent.
static assay_status survey_kind(crew *crew, settings *settings, bool only_one, device_visitor *visit,
                                assay_error *error) {
    for (int first = settings->device.index;; settings->device.index++) {
        assay_status status = crew_open(crew, settings, error);
        if (status != ASSAY_BAD_INPUT && (status != ASSAY_DEVICE_ABSENT || settings->device.index == first))
            visit(device_name_phrase(&settings->device).text, crew->greeting,
                  status == ASSAY_OK ? NULL : error->detail);
        crew_close(crew);
        if (status != ASSAY_OK || only_one)
            return status;
    }
}

assay_status survey_devices(const request *request, device_visitor *visit, assay_error *error) {
    crew *crew = calloc(1, sizeof *crew);
    if (!crew)
        return out_of_memory(error);
    settings settings = request->settings;
    settings.choice = BACKENDS_SURVEYED;
    settings.backend_count = 0;
    bool named = *settings.device.kind;
    assay_status status = named ? survey_kind(crew, &settings, true, visit, error) : ASSAY_OK;
    for (const char *const *kind = own_device_kinds; !named && *kind && status == ASSAY_OK; kind++) {
        device_name_read(*kind, &settings.device, error);
        status = survey_kind(crew, &settings, !is_gpu_kind(*kind), visit, error) == ASSAY_BAD_INPUT ? ASSAY_BAD_INPUT
                                                                                                    : ASSAY_OK;
    }
    free(crew);
    return status;
}

static void print_fact(const char *label, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    if (text && *text)
        printf("  %-13s %s\n", label, text);
}

static void print_device(const char *name, const json_t *greeting, const char *problem) {
    const json_t *device = json_object_get(greeting, "device"), *backends = json_object_get(device, "backends");
    if (problem) {
        printf("%s: not available: %s\n", name, problem);
        return;
    }
    printf("%s: %s%s\n", name, json_string_value(json_object_get(device, "name")),
           json_is_true(json_object_get(device, "emulated")) ? " (emulated)" : "");
    print_fact("architecture", device, "architecture");
    printf("  %-13s %lld\n", "processors", json_integer_value(json_object_get(device, "processors")));
    printf("  %-13s %s\n", "memory", bytes_phrase(json_number_value(json_object_get(device, "memory_bytes"))).text);
    print_fact("uuid", device, "uuid");
    print_fact("pci address", device, "pci_address");
    print_fact("driver", device, "driver");
    print_fact("runtime", device, "runtime");
    printf("  %-13s", "backends");
    for (size_t i = 0; i < json_array_size(backends); i++)
        printf(" %s", json_string_value(json_object_get(json_array_get(backends, i), "name")));
    putchar('\n');
    for (const char *line = json_string_value(json_object_get(greeting, "absent")); line && *line;
         line += strcspn(line, "\n") + 1)
        printf("  %-13s %.*s\n", "absent", (int)strcspn(line, "\n"), line);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is a command's
static assay_status devices(request *request, int *exit_status, assay_error *error) {
    (void)exit_status;
    if (request->paths.count)
        return assay_fail(error, ASSAY_BAD_INPUT, "devices takes no '%.100s'; name a device with --device",
                          request->paths.at[0]);
    return survey_devices(request, print_device, error);
}

const command devices_command = {
    .name = "devices",
    .arguments = "[OPTION]...",
    .summary = "Describes each device and its backends, and says why one is absent.",
    .details = "With --device it describes that one, and exits with 3 if it cannot be used.",
    .options = OPTIONS_DEVICE | OPTIONS_PROFILE,
    .run = devices,
};
