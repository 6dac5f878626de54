// assay qualify
#include "cli/cli.h"
#include "qualify/qualification.h"

static assay_status qualify(request *request, int *exit_status, assay_error *error) {
    return qualify_request(request, exit_status, error);
}

const command qualify_command = {
    .name = "qualify",
    .arguments = "[PATH...] [OPTION]...",
    .summary = "Accepts or rejects a card: conformance, memory, speed, a soak and its sensors.",
    .details = "A PATH or -e takes the place of the level's own cases. Exit status: 0 accepted; 1 rejected;\n"
               "4 rejected for speed alone; 3 inconclusive.",
    .options = OPTIONS_DEVICE | OPTIONS_CASES | OPTIONS_RUN | OPTIONS_QUALIFY,
    .run = qualify,
};
