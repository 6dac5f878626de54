// The stage `identity`: what was tested, and with what.
#ifndef QUALIFY_IDENTITY_H
#define QUALIFY_IDENTITY_H

#include "qualify/monitor.h"

// `device` is as in a worker's greeting, or NULL.
json_t *describe_identity(const json_t *device, const logbook *logbook);

#endif
