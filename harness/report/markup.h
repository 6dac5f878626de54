// libxml2's writer, remembering whether any call failed. Its texts must be printable already.
#ifndef REPORT_MARKUP_H
#define REPORT_MARKUP_H

#include <libxml/xmlwriter.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct markup {
    xmlTextWriter *writer;
    bool failed;
} markup;

markup markup_open(FILE *file);
// False when something was left unwritten. A fault of the file itself stays in the file's error flag.
bool markup_close(markup *markup);

void markup_start(markup *markup, const char *element);
void markup_attribute(markup *markup, const char *name, const char *value);
__attribute__((format(printf, 3, 4))) void markup_format(markup *markup, const char *name, const char *format, ...);
// A whole element. The class may be NULL.
void markup_element(markup *markup, const char *element, const char *class_name, const char *text);
void markup_text(markup *markup, const char *text);
void markup_end(markup *markup);

#endif
