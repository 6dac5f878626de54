// assay compare
#include "cli/cli.h"
#include "report/report.h"

static assay_status compare(request *request, int *exit_status, assay_error *error) {
    if (request->paths.count != 2)
        return assay_fail(error, ASSAY_BAD_INPUT,
                          "compare takes two results.json, or their folders: the earlier, then the later");
    return report_changes(
        &(comparing){{request->paths.at[0], request->paths.at[1]}, request->folder, request->tolerance, request->force},
        stdout, exit_status, error);
}

const command compare_command = {
    .name = "compare",
    .arguments = "BEFORE.json AFTER.json [OPTION]...",
    .summary = "Shows what changed between two runs or fleets.",
    .details = "It exits with 1 for a new failure, 3 for what no longer runs, and 4 for what became slower.",
    .options = OPTIONS_COMPARE,
    .run = compare,
};
