// assay check
#include "cli/cli.h"
#include "run/run.h"

static assay_status check(request *request, int *exit_status, assay_error *error) {
    return run_request(request, exit_status, error);
}

const command check_command = {
    .name = "check",
    .arguments = "[PATH...] [-e LINE]... [OPTION]...",
    .summary = "Runs cases on a device's backends and judges the results.",
    .details =
        "A PATH is a suite, a golden file, a folder of them, or one of quick, standard, full and golden.\n"
        "The default is the standard suite and the golden files. Vendor libraries run when --backend names them.",
    .options = OPTIONS_DEVICE | OPTIONS_CASES | OPTIONS_RUN,
    .run = check,
};
