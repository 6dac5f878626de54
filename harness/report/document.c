// Builds a document.
#include "report/document.h"

static char *on_one_line(char *text) {
    for (char *at = strpbrk(text, "\n\t"); at; at = strpbrk(at, "\n\t"))
        *at = ' ';
    return text;
}

void document_add(document *document, block_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = store_text_of(document->store, format, arguments);
    va_end(arguments);
    block *block = list_add(document->store, &document->blocks, sizeof *block);
    if (!block)
        return;
    block->kind = kind;
    block->text = kind == PREFORMATTED ? text : on_one_line(text);
    if (kind == TITLE)
        document->title = text;
}

void document_add_table(document *document, const char *alignment) {
    block *table = list_add(document->store, &document->blocks, sizeof *table);
    if (table) {
        table->kind = TABLE;
        table->alignment = alignment;
    }
}

void document_add_row(document *document, const char *const cells[MAX_COLUMNS]) {
    block *table = (block *)document->blocks.last;
    row *row = document->store->exhausted ? NULL : list_add(document->store, &table->rows, sizeof *row);
    for (int column = 0; row && table->alignment[column]; column++) {
        row->cells[column] = on_one_line(store_text(document->store, "%s", or_else(cells[column], "")));
        if (table->rows.count > 1 && *row->cells[column])
            table->used_columns |= 1U << column;
    }
}
