// assay bench
#include "cli/cli.h"
#include "run/run.h"

static assay_status bench(request *request, int *exit_status, assay_error *error) {
    request->bench = true;
    request->excuses_vendors = request->settings.choice != BACKENDS_NAMED;
    request->settings.spares_portable = request->excuses_vendors;
    if (request->excuses_vendors)
        request->settings.choice = BACKENDS_ALL;
    return run_request(request, exit_status, error);
}

const command bench_command = {
    .name = "bench",
    .arguments = "[PATH...] [-e LINE]... [OPTION]...",
    .summary = "Checks and times every case on every backend, side by side.",
    .details = "The default is the standard suite's timed workloads. On a GPU it times the CPU's backends too.",
    .options = OPTIONS_DEVICE | OPTIONS_CASES | OPTIONS_RUN,
    .run = bench,
};
