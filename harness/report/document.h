// The summary of a run as headings, paragraphs, tables and preformatted text, and its three renderings.
#ifndef REPORT_DOCUMENT_H
#define REPORT_DOCUMENT_H

#include "report/digest.h"

enum { MAX_COLUMNS = 12 };

typedef enum block_kind { TITLE, HEADING, SUBHEADING, PARAGRAPH, PREFORMATTED, TABLE } block_kind;

typedef struct row {
    entry entry;
    const char *cells[MAX_COLUMNS];
} row;

// Only preformatted text has line breaks.
typedef struct block {
    entry entry;
    block_kind kind;
    const char *text;
    const char *alignment; // of a table: an 'l' or an 'r' for each column
    list rows;             // the first one names the columns
    unsigned used_columns; // a bit for each that has text below its name; the others are not shown
} block;

typedef struct document {
    store *store;
    const char *title;
    bool passed;
    list blocks;
} document;

__attribute__((format(printf, 3, 4))) void document_add(document *document, block_kind kind, const char *format, ...);
// The rows that follow go into this table. One that gets none below its names is not shown.
void document_add_table(document *document, const char *alignment);
#define ADD_ROW(document, ...) document_add_row(document, (const char *[MAX_COLUMNS]){__VA_ARGS__})
void document_add_row(document *document, const char *const cells[MAX_COLUMNS]);

static inline bool is_shown(const block *table, int column) {
    return table->used_columns >> column & 1;
}

void compose_summary(document *document, digest *digest);
void compose_timing(document *document, const digest *digest);

// A fault in writing stays in the file's error flag. False means that libxml2 could not do its part.
void render_console(const document *document, FILE *file);
void render_markdown(const document *document, FILE *file);
bool render_html(const document *document, FILE *file);

#endif
