// Makes any bytes fit for a report. A text comes as a string to free, or NULL when out of memory.
#ifndef RESULTS_TEXT_H
#define RESULTS_TEXT_H

#include <stdio.h>

// Puts U+FFFD in place of what is not UTF-8.
char *text_valid(const char *bytes);
// Also replaces what XML forbids or a terminal would obey. Line feeds and tabs stay.
char *text_printable(const char *bytes);

// An editor may have saved a file with one.
void skip_byte_order_mark(FILE *file);

#endif
