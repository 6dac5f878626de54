// assay merge
#include "cli/cli.h"
#include "run/launch.h"

static assay_status merge(request *request, int *exit_status, assay_error *error) {
    if (request->paths.count != 1)
        return assay_fail(error, ASSAY_BAD_INPUT, "merge takes one folder, which holds the runs at any depth");
    request->folder = request->folder ? request->folder : request->paths.at[0];
    return launch_merge(request, request->paths.at[0], stdout, exit_status, error);
}

const command merge_command = {
    .name = "merge",
    .arguments = "DIR [OPTION]...",
    .summary = "Makes one report of the ranks, cards or shards under a folder.",
    .details = "It fails those that are missing, unfinished or slower than their model's median, and names the nodes "
               "to drain.",
    .options = OPTIONS_MERGE,
    .run = merge,
};
