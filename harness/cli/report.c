// assay report
#include "report/report.h"
#include "cli/cli.h"

#include <libgen.h>
#include <sys/stat.h>

static assay_status report(request *request, int *exit_status, assay_error *error) {
    if (request->paths.count != 1)
        return assay_fail(error, ASSAY_BAD_INPUT, "report takes one results.json, or the folder that holds it");
    const char *given = request->paths.at[0];
    struct stat facts;
    path copy = {""};
    APPEND(copy.text, "%s", given);
    return report_run(given, stat(given, &facts) == 0 && S_ISDIR(facts.st_mode) ? given : dirname(copy.text), stdout,
                      exit_status, error);
}

const command report_command = {
    .name = "report",
    .arguments = "DIR|DIR/results.json",
    .summary = "Makes the reports again from a run's results.json.",
    .details = "They are written beside it, and the exit status is that of the run.",
    .run = report,
};
