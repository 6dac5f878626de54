// Renders a document as plain text. Paragraphs and cells wrap at spaces; commands never do, so that they can be copied.
#include "report/document.h"

enum { WIDTH = 120, GAP = 2, NARROWEST_WRAP = 32 };

static bool starts_character(char byte) {
    return (byte & 0xC0) != 0x80;
}

static int width_of(const char *text, size_t bytes) {
    int width = 0;
    for (size_t i = 0; i < bytes; i++)
        width += starts_character(text[i]);
    return width;
}

// The bytes of as many words as fit, and of one at least.
static size_t fitting_bytes(const char *text, int width) {
    size_t fitting = 0, at = 0;
    for (int used = 0; text[at]; at++) {
        if (text[at] == ' ')
            fitting = at;
        used += starts_character(text[at]);
        if (used > width && fitting > 0)
            return fitting;
    }
    return at;
}

static const char *after(const char *text, size_t bytes) {
    return text + bytes + strspn(text + bytes, " ");
}

static void measure_columns(const block *table, int widths[MAX_COLUMNS]) {
    int total = -GAP;
    for (int column = 0; column < MAX_COLUMNS; column++) {
        widths[column] = 0;
        if (!is_shown(table, column))
            continue;
        EACH(row, row, table->rows) {
            widths[column] = (int)larger(widths[column], width_of(row->cells[column], strlen(row->cells[column])));
        }
        widths[column] = (int)smaller(widths[column], WIDTH);
        total += widths[column] + GAP;
    }
    for (; total > WIDTH; total--) {
        int widest = 0;
        for (int column = 1; column < MAX_COLUMNS; column++)
            widest = widths[column] > widths[widest] ? column : widest;
        if (widths[widest] <= NARROWEST_WRAP)
            break;
        widths[widest]--;
    }
}

// Prints what fits of each cell and takes it off the row. True while there is more.
static bool print_line(const block *table, row *rest, const int widths[MAX_COLUMNS], FILE *file) {
    bool more = false;
    int printed = 0, start = 0;
    for (int column = 0; column < MAX_COLUMNS; column++) {
        if (!is_shown(table, column))
            continue;
        const char *text = rest->cells[column];
        size_t bytes = fitting_bytes(text, widths[column]);
        int width = width_of(text, bytes);
        if (bytes > 0) {
            int position = start + (table->alignment[column] == 'r' ? widths[column] - width : 0);
            int padding = (int)larger(position - printed, printed > 0);
            fprintf(file, "%*s%.*s", padding, "", (int)bytes, text);
            printed += padding + width;
        }
        start += widths[column] + GAP;
        rest->cells[column] = after(text, bytes);
        more |= *rest->cells[column] != 0;
    }
    fputc('\n', file);
    return more;
}

// Rows that begin alike are named once.
static void print_table(const block *table, FILE *file) {
    int widths[MAX_COLUMNS];
    measure_columns(table, widths);
    const char *above = "";
    EACH(row, row, table->rows) {
        struct row rest = *row;
        if (strcmp(row->cells[0], above) == 0)
            rest.cells[0] = "";
        above = row->cells[0];
        while (print_line(table, &rest, widths, file))
            ;
    }
}

// Its later lines are indented as far as the mark.
static void print_paragraph(const char *mark, const char *text, FILE *file) {
    int indent = (int)strlen(mark);
    for (size_t bytes; *text; text = after(text, bytes), mark = "") {
        bytes = fitting_bytes(text, WIDTH - indent);
        fprintf(file, "%*s%.*s\n", indent, mark, (int)bytes, text);
    }
}

static void print_heading(const char *text, char rule, FILE *file) {
    fprintf(file, "%s\n", text);
    for (int64_t left = smaller(width_of(text, strlen(text)), WIDTH); left > 0; left--)
        fputc(rule, file);
    fputc('\n', file);
}

void render_console(const document *document, FILE *file) {
    block_kind previous = PREFORMATTED;
    EACH(block, block, document->blocks) {
        if (!is_in_text(block))
            continue;
        bool follows_heading = previous <= SUBHEADING && block->kind > SUBHEADING;
        if (!follows_heading && block->kind != ITEM && !(previous == PARAGRAPH && block->kind == PARAGRAPH))
            fputc('\n', file);
        if (block->kind == TABLE)
            print_table(block, file);
        else if (block->kind == PREFORMATTED)
            fputs(block->text, file);
        else if (block->kind == PARAGRAPH || block->kind == ITEM)
            print_paragraph(block->kind == ITEM ? "  - " : "", block->text, file);
        else
            print_heading(block->text, block->kind == SUBHEADING ? '-' : '=', file);
        previous = block->kind;
    }
}
