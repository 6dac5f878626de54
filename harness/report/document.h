// A report as headings, paragraphs, tables, preformatted text and charts, and its three renderings.
#ifndef REPORT_DOCUMENT_H
#define REPORT_DOCUMENT_H

#include "report/chart.h"
#include "report/digest.h"

enum { MAX_COLUMNS = 18 };

// An ITEM is one of a list. A MATRIX is a table with a caption, which stands beside its neighbours.
typedef enum block_kind {
    TITLE,
    HEADING,
    SUBHEADING,
    PARAGRAPH,
    ITEM,
    PREFORMATTED,
    TABLE,
    MATRIX,
    CHART,
    SIGNATURES
} block_kind;

// The order of the HTML page. Text keeps the order in which its blocks were added, so that a console ends on the
// failures.
typedef enum part {
    PART_VERDICT,
    PART_IDENTITY,
    PART_MATRIX,
    PART_FAILURES,
    PART_CHARTS,
    PART_DETAILS,
    PART_COUNT
} part;

typedef enum tone { TONE_PLAIN, TONE_GOOD, TONE_BAD, TONE_OPEN, TONE_QUIET } tone;

typedef struct row {
    entry entry;
    const char *cells[MAX_COLUMNS];
    unsigned char tones[MAX_COLUMNS];
    const char *link; // a path, to which one cell leads on the page; or NULL
    int linked_column;
} row;

// Only preformatted text has line breaks.
typedef struct block {
    entry entry;
    block_kind kind;
    part part;
    bool is_page_only;
    const char *text;
    const char *alignment;        // of a table: an 'l' or an 'r' for each column
    list rows;                    // the first one names the columns
    unsigned used_columns;        // a bit for each that has text below its name; the others are not shown
    const failure_group *failure; // that preformatted text tells of
    chart *chart;
} block;

typedef struct document {
    store *store;
    const char *title;
    tone tone;
    list blocks;
    list closing;      // of notes: what a console repeats at its end
    part part;         // of the blocks that are added next
    bool is_page_only; // they are left out of the console and Markdown
} document;

static inline void document_turn_to(document *document, part part, bool is_page_only) {
    document->part = part;
    document->is_page_only = is_page_only;
}

// Returns the block, or NULL when memory has run out.
__attribute__((format(printf, 3, 4))) block *document_add(document *document, block_kind kind, const char *format, ...);
// The rows that follow go into this table. One that gets none below its names is not shown.
block *document_add_table(document *document, const char *alignment);
#define ADD_ROW(document, ...) document_add_row(document, (const char *[MAX_COLUMNS]){__VA_ARGS__})
void document_add_row(document *document, const char *const cells[MAX_COLUMNS]);
// Colours a cell of the last row.
void document_tint(document *document, int column, tone tone);
// Makes a cell of the last row lead to a file. The path must last as long as the store.
void document_link(document *document, int column, const char *path);
// NULL when memory has run out.
chart *document_add_chart(document *document, const char *caption, const char *x_label, const char *y_label);
// Of a verdict or a status, such as "rejected" or "pass".
tone tone_of(const char *word);
tone tone_of_exit_status(int exit_status);

static inline bool is_shown(const block *table, int column) {
    return table->used_columns >> column & 1;
}

static inline bool is_in_text(const block *block) {
    return !block->is_page_only && (block->kind != TABLE || block->used_columns);
}

void compose_summary(document *document, digest *digest);
// The title, and why the run proves less than it was meant to.
void compose_verdict(document *document, const digest *digest);
// What a qualification does not test, and a place to sign.
void compose_scope(document *document, const digest *digest);
void compose_acceptance(document *document, const digest *digest);
void compose_stages(document *document, const digest *digest);
// A line for each of the worst groups, and later each group in full.
void compose_failure_overview(document *document, const digest *digest);
void compose_failures(document *document, const digest *digest);
void compose_coverage(document *document, const digest *digest);
// Our speed against the best peer's and the copy's, in brief.
void compose_speed_overview(document *document, const digest *digest);
void compose_timing(document *document, const digest *digest);
void compose_peers(document *document, const digest *digest);
void compose_matrix(document *document, digest *digest);
void compose_charts(document *document, const digest *digest);
void compose_fleet(document *document, const digest *digest);

// One speed over the cards of a model.
typedef struct spread {
    entry entry;
    const char *name, *label;
    int64_t cards;
    speed median, slowest, fastest;
    const json_t *slowest_card;
} spread;

enum { SPREADS_SHOWN = 16 };
void compose_spread_chart(document *document, const json_t *fleet, const json_t *model, const list *spreads);

// A fault in writing stays in the file's error flag. False means that libxml2 could not do its part.
void render_console(const document *document, FILE *file);
void render_markdown(const document *document, FILE *file);
bool render_html(const document *document, FILE *file);
// Writes NAME.md and NAME.html.
assay_status document_write(const document *document, const char *folder, const char *name, assay_error *error);

#endif
