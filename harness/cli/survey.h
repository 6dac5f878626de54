// Visits the machine's devices, each in a worker of its own.
#ifndef CLI_SURVEY_H
#define CLI_SURVEY_H

#include "run/request.h"

// Adds an object to the array for each device: what its worker says of it, or else its `device` and a `problem`. A kind
// with no device has one such object. A named device is the only one, and its problem is the error too.
assay_status survey(const request *request, json_t *devices, assay_error *error);

#endif
