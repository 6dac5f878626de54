// Renders a document as GitHub-flavoured Markdown, in which no text of a case or a plugin can act as markup.
#include "report/document.h"

#include <ctype.h>

static bool is_markup(const char *text, const char *at) {
    bool inside_word = at > text && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[1]);
    bool starts_link = strncmp(at, "://", 3) == 0 || (at - text >= 3 && strncmp(at - 3, "www.", 4) == 0);
    return strchr("\\`*[]|~#$", *at) || (*at == '_' && !inside_word) || starts_link;
}

static void print_text(const char *text, FILE *file) {
    for (const char *at = text; *at; at++) {
        if (strchr("<>&", *at))
            fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", file);
        else
            fprintf(file, "%s%c", is_markup(text, at) ? "\\" : "", *at);
    }
}

static void print_table(const block *table, FILE *file) {
    EACH(row, row, table->rows) {
        for (int column = 0; column < MAX_COLUMNS; column++) {
            if (is_shown(table, column)) {
                fputs("| ", file);
                print_text(row->cells[column], file);
                fputc(' ', file);
            }
        }
        fputs("|\n", file);
        if (row != table->rows.first)
            continue;
        for (int column = 0; column < MAX_COLUMNS; column++)
            if (is_shown(table, column))
                fputs(table->alignment[column] == 'r' ? "|--:" : "|---", file);
        fputs("|\n", file);
    }
}

// A fence is longer than any run of backticks in the text, which therefore cannot close it.
static void print_fence(const char *text, FILE *file) {
    int64_t length = 3;
    for (int64_t run = 0; *text; text++) {
        run = *text == '`' ? run + 1 : 0;
        length = larger(length, run + 1);
    }
    while (length-- > 0)
        fputc('`', file);
    fputc('\n', file);
}

void render_markdown(const document *document, FILE *file) {
    static const char *const marks[] = {
        [TITLE] = "# ", [HEADING] = "## ", [SUBHEADING] = "### ", [PARAGRAPH] = "", [ITEM] = "- "};
    block_kind previous = TITLE;
    EACH(block, block, document->blocks) {
        if (!is_in_text(block))
            continue;
        if (block != document->blocks.first && !(block->kind == ITEM && previous == ITEM))
            fputc('\n', file);
        previous = block->kind;
        if (block->kind == TABLE) {
            print_table(block, file);
        } else if (block->kind == PREFORMATTED) {
            print_fence(block->text, file);
            fputs(block->text, file);
            print_fence(block->text, file);
        } else {
            fputs(marks[block->kind], file);
            print_text(block->text, file);
            fputc('\n', file);
        }
    }
}
