// Makes any bytes fit for a report. Both functions give a string to free, or NULL when out of memory.
#ifndef RESULTS_TEXT_H
#define RESULTS_TEXT_H

// Puts U+FFFD in place of what is not UTF-8.
char *text_valid(const char *bytes);
// Also replaces what XML forbids or a terminal would obey. Line feeds and tabs stay.
char *text_printable(const char *bytes);

#endif
