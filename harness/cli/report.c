// assay report
#include "report/report.h"
#include "cli/cli.h"

#include <libgen.h>

static assay_status report(request *request, int *exit_status, assay_error *error) {
    if (request->paths.count != 1)
        return assay_fail(error, ASSAY_BAD_INPUT, "report takes one results.json, or the folder that holds it");
    path given = {""}, copy;
    APPEND(given.text, "%s", request->paths.at[0]);
    copy = given;
    return report_run(strcmp(basename(copy.text), "results.json") == 0 ? dirname(given.text) : given.text, stdout,
                      exit_status, error);
}

const command report_command = {
    .name = "report",
    .arguments = "DIR|DIR/results.json",
    .summary = "Makes the reports again from a run's results.json.",
    .details = "They are written beside it, and the exit status is that of the run.",
    .run = report,
};
