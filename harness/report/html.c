// Renders a document as one HTML file that loads nothing else.
#include "report/document.h"
#include "report/markup.h"

// It has no character that the writer would escape.
static const char style[] = "body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff;"
                            " max-width: 80em; margin: 2em auto; padding: 0 1em }\n"
                            "h1 { color: #b3261e } .passed h1 { color: #1a7f37 }\n"
                            "h2 { margin-top: 1.6em; border-bottom: 1px solid #d0d7de }\n"
                            "h2, h3 { break-after: avoid } tr, pre { break-inside: avoid }\n"
                            "table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }\n"
                            "th, td { padding: .2em .7em; border-bottom: 1px solid #d0d7de; text-align: left;"
                            " vertical-align: top }\n"
                            "th { background: #f6f8fa } .figure { text-align: right; white-space: nowrap }\n"
                            "pre { padding: .8em; background: #f6f8fa; border-left: 3px solid #b3261e;"
                            " white-space: pre-wrap; overflow-wrap: anywhere }\n"
                            "@media print { body { font-size: 9pt; margin: 0 } }";

static void write_element(markup *markup, const char *element, const char *class_name, const char *text) {
    markup_start(markup, element);
    if (class_name)
        markup_attribute(markup, "class", class_name);
    markup_text(markup, text);
    markup_end(markup);
}

static void write_head(markup *markup, const document *document) {
    markup_start(markup, "head");
    markup_start(markup, "meta");
    markup_attribute(markup, "charset", "utf-8");
    markup_end(markup);
    markup_start(markup, "meta");
    markup_attribute(markup, "name", "viewport");
    markup_attribute(markup, "content", "width=device-width, initial-scale=1");
    markup_end(markup);
    write_element(markup, "title", NULL, document->title);
    write_element(markup, "style", NULL, style);
    markup_end(markup);
}

static void write_table(markup *markup, const block *table) {
    markup_start(markup, "table");
    EACH(row, row, table->rows) {
        markup_start(markup, "tr");
        for (int column = 0; column < MAX_COLUMNS; column++)
            if (is_shown(table, column))
                write_element(markup, row == table->rows.first ? "th" : "td",
                              table->alignment[column] == 'r' ? "figure" : NULL, row->cells[column]);
        markup_end(markup);
    }
    markup_end(markup);
}

bool render_html(const document *document, FILE *file) {
    static const char *const elements[] = {
        [TITLE] = "h1", [HEADING] = "h2", [SUBHEADING] = "h3", [PARAGRAPH] = "p", [PREFORMATTED] = "pre"};
    fputs("<!DOCTYPE html>\n", file);
    markup markup = markup_open(file);
    markup_start(&markup, "html");
    markup_attribute(&markup, "lang", "en");
    write_head(&markup, document);
    markup_start(&markup, "body");
    if (document->passed)
        markup_attribute(&markup, "class", "passed");
    EACH(block, block, document->blocks) {
        if (block->kind != TABLE)
            write_element(&markup, elements[block->kind], NULL, block->text);
        else if (block->used_columns)
            write_table(&markup, block);
    }
    markup_end(&markup);
    markup_end(&markup);
    return markup_close(&markup);
}
