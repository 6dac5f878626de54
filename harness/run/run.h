// A whole run, from the request to the reports.
#ifndef RUN_RUN_H
#define RUN_RUN_H

#include "run/request.h"

// A failure leaves no reports. A run that could not be made has reports that say why, and an exit status of its own.
assay_status run_request(const request *request, int *exit_status, assay_error *error);

#endif
