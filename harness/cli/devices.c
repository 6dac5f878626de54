// assay devices
#include "cli/cli.h"
#include "cli/survey.h"
#include "core/text.h"

static const char *text_in(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static double figure_in(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static assay_status describe_host(json_t *page, assay_error *error) {
    assay_runtime *runtime = NULL;
    assay_profile host = {.size = sizeof host};
    TRY(assay_open(&runtime, error));
    assay_status status = assay_profile_host(runtime, &host, error);
    assay_close(runtime, NULL);
    TRY(status);
    json_object_set_new(page, "host",
                        json_pack("{s:s,s:s,s:o,s:i,s:i,s:I,s:I,s:f,s:i,s:b,s:i,s:i}", "kind", host.kind, "tier",
                                  host.tier, "architecture", text_to_json(host.architecture), "logical_cores",
                                  host.logical_cores, "physical_cores", host.physical_cores, "memory_bytes",
                                  (json_int_t)host.memory_bytes, "available_bytes", (json_int_t)host.available_bytes,
                                  "pressure", host.pressure, "gpus", host.gpus, "fast_storage", host.fast_storage,
                                  "threads", host.threads, "workers", host.workers));
    return ASSAY_OK;
}

// Gives each usable device its advice. The model must fit on one at least.
static assay_status advise(json_t *devices, int64_t model, int64_t item, assay_error *error) {
    size_t index = 0;
    json_t *device = NULL;
    bool fits = false;
    assay_fail(error, ASSAY_DEVICE_ABSENT, "there is no device to advise on");
    json_array_foreach(devices, index, device) {
        assay_sizer sizer = {.size = sizeof sizer};
        if (*text_in(device, "problem"))
            continue;
        if (assay_sizer_start(&sizer, (int64_t)figure_in(device, "available_bytes"), model, item, error) != ASSAY_OK) {
            json_object_set_new(device, "advice", json_pack("{s:o}", "problem", text_to_json(error->detail)));
            continue;
        }
        fits = true;
        json_object_set_new(device, "advice",
                            json_pack("{s:I,s:I,s:f}", "largest_batch", (json_int_t)sizer.maximum, "batch",
                                      (json_int_t)sizer.batch, "target_utilisation", sizer.target_utilisation));
    }
    return fits ? ASSAY_OK : error->category;
}

__attribute__((format(printf, 2, 3))) static void print_line(const char *label, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("  %-13s ", label);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

static void print_fact(const char *label, const json_t *object, const char *key) {
    if (*text_in(object, key))
        print_line(label, "%s", text_in(object, key));
}

static void print_memory(const json_t *object) {
    print_line("memory", "%s, %s available, pressure %.2f", bytes_phrase(figure_in(object, "memory_bytes")).text,
               bytes_phrase(figure_in(object, "available_bytes")).text, figure_in(object, "pressure"));
}

static void print_host(const json_t *host) {
    printf("host: %s, %s tier\n", text_in(host, "kind"), text_in(host, "tier"));
    print_fact("architecture", host, "architecture");
    print_line("cores", "%.0f logical, %.0f physical", figure_in(host, "logical_cores"),
               figure_in(host, "physical_cores"));
    print_memory(host);
    print_line("gpus", "%.0f", figure_in(host, "gpus"));
    print_line("fast storage", "%s", json_is_true(json_object_get(host, "fast_storage")) ? "yes" : "no");
    print_line("recommended", "threads %.0f, workers %.0f", figure_in(host, "threads"), figure_in(host, "workers"));
}

static void print_measures(const json_t *device) {
    const char *dtype = NULL;
    json_t *rate = NULL, *advice = json_object_get(device, "advice");
    phrase rates = {""};
    if (json_object_get(device, "copy_gbps"))
        print_line("copy", "%.1f GB/s", figure_in(device, "copy_gbps"));
    json_object_foreach(json_object_get(device, "gflops"), dtype, rate)
        APPEND(rates.text, "%s%s %.1f", *rates.text ? ", " : "", dtype, json_number_value(rate));
    if (*rates.text)
        print_line("GFLOP/s", "%s", rates.text);
    print_fact("batch", advice, "problem");
    if (json_object_get(advice, "batch"))
        print_line("batch", "%.0f items for a utilisation of %g, and %.0f at most", figure_in(advice, "batch"),
                   figure_in(advice, "target_utilisation"), figure_in(advice, "largest_batch"));
}

static void print_device(const json_t *device) {
    const json_t *backends = json_object_get(device, "backends");
    if (*text_in(device, "problem")) {
        printf("%s: not available: %s\n", text_in(device, "device"), text_in(device, "problem"));
        return;
    }
    printf("%s: %s%s\n", text_in(device, "device"), text_in(device, "name"),
           json_is_true(json_object_get(device, "emulated")) ? " (emulated)" : "");
    print_fact("architecture", device, "architecture");
    print_line("processors", "%.0f", figure_in(device, "processors"));
    print_memory(device);
    print_fact("uuid", device, "uuid");
    print_fact("pci address", device, "pci_address");
    print_fact("driver", device, "driver");
    print_fact("runtime", device, "runtime");
    printf("  %-13s", "backends");
    for (size_t i = 0; i < json_array_size(backends); i++)
        printf(" %s", text_in(json_array_get(backends, i), "name"));
    putchar('\n');
    for (const char *line = text_in(device, "absent"); *line; line += strcspn(line, "\n") + 1)
        print_line("absent", "%.*s", (int)strcspn(line, "\n"), line);
    print_measures(device);
}

static void print_page(const json_t *page, bool as_json) {
    const json_t *devices = json_object_get(page, "devices");
    if (as_json) {
        json_dumpf(page, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
        putchar('\n');
        return;
    }
    if (json_object_get(page, "host"))
        print_host(json_object_get(page, "host"));
    for (size_t i = 0; i < json_array_size(devices); i++)
        print_device(json_array_get(devices, i));
}

static assay_status read_sizes(const request *request, int64_t *model, int64_t *item, assay_error *error) {
    if (!request->model != !request->item)
        return assay_fail(error, ASSAY_BAD_INPUT, "--model and --item go together, as in --model 500MiB --item 256KiB");
    if (request->model && read_size(request->model, model, error) != ASSAY_OK)
        return error_at(error, "--model");
    if (request->item && read_size(request->item, item, error) != ASSAY_OK)
        return error_at(error, "--item");
    return request->item && !*item ? assay_fail(error, ASSAY_BAD_INPUT, "--item: an item takes 1 byte at least")
                                   : ASSAY_OK;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is a command's
static assay_status devices(request *request, int *exit_status, assay_error *error) {
    (void)exit_status;
    int64_t model = 0, item = 0;
    if (request->paths.count)
        return assay_fail(error, ASSAY_BAD_INPUT, "devices takes no '%.100s'; name a device with --device",
                          request->paths.at[0]);
    TRY(read_sizes(request, &model, &item, error));
    json_t *page = json_object();
    // What keeps the host from being described also shows as the problem of the device `cpu`.
    describe_host(page, &NO_ERROR);
    json_object_set_new(page, "devices", json_array());
    assay_status status = survey(request, json_object_get(page, "devices"), error);
    if (status == ASSAY_OK && item)
        status = advise(json_object_get(page, "devices"), model, item, error);
    if (status != ASSAY_BAD_INPUT)
        print_page(page, request->json);
    json_decref(page);
    return status;
}

const command devices_command = {
    .name = "devices",
    .arguments = "[OPTION]...",
    .summary = "Describes the machine, each device and its backends, and says why one is absent.",
    .details = "With --device it describes that one, and exits with 3 if it cannot be used. It also exits with 3 if a\n"
               "--model fits on no device.",
    .options = OPTIONS_DEVICE | OPTIONS_PROFILE,
    .run = devices,
};
