// The text that users type: the lines of a file, and the numbers and lists in them.
#include "cases/words.h"

#include "cases/case.h"
#include <ctype.h>
#include <errno.h>
#include <strings.h>

// Appends the next line to `line`, without its ending. `*more` turns false at the end of the file.
static assay_status read_line(FILE *file, char line[MAX_LINE_BYTES + 1], bool *more, assay_error *error) {
    size_t length = strlen(line);
    int byte = 0;
    while ((byte = getc_unlocked(file)) != EOF && byte != '\n' && byte != '\r') {
        if (byte == '\0')
            return assay_fail(error, ASSAY_BAD_INPUT,
                              "this is not UTF-8 text: it has a NUL byte. Save it as UTF-8, not UTF-16");
        if (length == MAX_LINE_BYTES)
            return assay_fail(error, ASSAY_BAD_INPUT, "the line is longer than the limit of %d bytes", MAX_LINE_BYTES);
        line[length++] = (char)byte;
    }
    line[length] = '\0';
    if (byte == '\r' && (byte = getc_unlocked(file)) != '\n')
        ungetc(byte, file);
    *more = byte != EOF;
    return ferror(file) ? assay_fail(error, ASSAY_BAD_INPUT, "%s", strerror(errno)) : ASSAY_OK;
}

// Whether the line ends in a backslash that is in no comment. The backslash becomes a space.
static bool continues(char *line) {
    size_t length = strlen(line);
    while (length && isspace((unsigned char)line[length - 1]))
        length--;
    if (!length || line[length - 1] != '\\' || strchr(line, '#'))
        return false;
    line[length - 1] = ' ';
    return true;
}

assay_status read_lines(const char *path, line_visitor *visit, void *context, assay_error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return assay_fail(error, ASSAY_BAD_INPUT, "%s: %s", path, strerror(errno));
    assay_status status = ASSAY_OK;
    bool more = true;
    for (int number = 1, next = 1; status == ASSAY_OK && more; number = next) {
        char line[MAX_LINE_BYTES + 1] = "";
        do {
            status = read_line(file, line, &more, error);
            next++;
        } while (status == ASSAY_OK && continues(line) && more);
        // Files that were joined end to end have a byte-order mark on later lines too.
        if (status == ASSAY_OK)
            status = visit(trim(line + (strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0)), number, context, error);
        if (status != ASSAY_OK)
            error_at(error, "%s:%d", path, number);
    }
    fclose(file);
    return status;
}

char *trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

void tidy(char *text) {
    char *to = text;
    bool gap = false, spaced = false; // whether white space comes before this character, and came before the last
    for (const char *from = text; *from; from++) {
        if (isspace((unsigned char)*from)) {
            gap = true;
            continue;
        }
        // "a = 3" and "a= 3" are one word, but "out= fill=signed", which an empty choice leaves, is two.
        bool joins = to == text || strchr(",({", to[-1]) || strchr(",)}=", *from) ||
                     (to[-1] == '=' && (spaced || strchr("0123456789-(", *from)));
        if (gap && !joins)
            *to++ = ' ';
        spaced = gap;
        gap = false;
        *to++ = (char)tolower((unsigned char)*from);
    }
    *to = '\0';
}

char *after_keyword(char *text, const char *keyword) {
    size_t length = strlen(keyword);
    bool matches = strncasecmp(text, keyword, length) == 0 && (!text[length] || isspace((unsigned char)text[length]));
    return matches ? trim(text + length) : NULL;
}

bool read_integer(const char *text, int64_t *integer) {
    char *end = NULL;
    errno = 0;
    *integer = strtoll(text, &end, 10);
    return end != text && !*end && errno == 0;
}

bool read_real(const char *text, double *real) {
    char *end = NULL;
    errno = 0;
    *real = strtod(text, &end);
    return end != text && !*end && !(errno == ERANGE && isinf(*real));
}

char *unwrap(char *text) {
    size_t length = strlen(text);
    if (length < 2 || text[0] != '(' || text[length - 1] != ')')
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

assay_status read_list(char *text, int capacity, int64_t *integers, int *count, assay_error *error) {
    if (!*text)
        return assay_fail(error, ASSAY_BAD_INPUT, "a number, or a list such as (1,2), is missing");
    *count = 0;
    for (char *rest = unwrap(text); rest && *rest; ++*count) {
        const char *entry = strsep(&rest, ",");
        if (*count == capacity)
            return assay_fail(error, ASSAY_BAD_INPUT, "it takes %d number%s at most", capacity,
                              capacity > 1 ? "s" : "");
        if (!read_integer(entry, &integers[*count]) || integers[*count] == INT64_MIN)
            return assay_fail(error, ASSAY_BAD_INPUT, "'%.100s' is not a whole number of at most 63 bits", entry);
    }
    return ASSAY_OK;
}
