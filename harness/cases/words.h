// The text that users type: the lines of a file, and the numbers and lists in them.
#ifndef CASES_WORDS_H
#define CASES_WORDS_H

#include "core/names.h"

// Calls `visit` for each line of a UTF-8 text file, with any line ending, and with a line that ends in a backslash
// joined to the next. A refusal gets the path and the line number put before it.
typedef assay_status line_visitor(char *line, int number, void *context, assay_error *error);
assay_status read_lines(const char *path, line_visitor *visit, void *context, assay_error *error);

// Cuts the white space off both ends.
char *trim(char *text);
// Lowers the case, turns white space into single spaces, and drops it inside lists and around `=`.
void tidy(char *text);
// What follows a keyword and white space, in any letter case, or NULL.
char *after_keyword(char *text, const char *keyword);

// Each takes the whole of `text`.
bool read_integer(const char *text, int64_t *integer);
bool read_real(const char *text, double *real);
// "3", "(1,2)", "(1,)" or "()". It changes `text`.
assay_status read_list(char *text, int capacity, int64_t *integers, int *count, assay_error *error);
// The inside of "(...)", or the text itself. It changes `text`.
char *unwrap(char *text);

#endif
