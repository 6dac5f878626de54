// The JUnit file of a run.
#ifndef REPORT_JUNIT_H
#define REPORT_JUNIT_H

#include "report/digest.h"

// Puts the digest's lines in order as it goes. False when libxml2 could not do its part.
bool render_junit(digest *digest, FILE *file);

#endif
