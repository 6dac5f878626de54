// A qualification: the stages around a run's cases.
#ifndef QUALIFY_QUALIFICATION_H
#define QUALIFY_QUALIFICATION_H

#include "run/request.h"

// As run_request, for the request's level, duration and policy.
assay_status qualify_request(const request *request, int *exit_status, assay_error *error);

#endif
