// Holds a plugin to the ABI before anything of it is used.
#ifndef RUNTIME_VERIFY_H
#define RUNTIME_VERIFY_H

#include "ops/ops.h"

// Refuses an unsound plugin as bad input. Adds the ops of a sound one to the set.
assay_status verify_plugin(const assay_plugin *plugin, op_set *ops, assay_error *error);

#endif
