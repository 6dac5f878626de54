// The words that users type: white space, numbers, sizes and lists.
#include "core/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <strings.h>

// A program that calls the library may have set a locale whose decimal sign is a comma.
static double plain_strtod(const char *text, char **end) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return strtod(text, end);
    double real = strtod_l(text, end, plain);
    freelocale(plain);
    return real;
}

char *trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

// Whether white space between the text so far and the next character lies inside an expression, as in "expr=a + b".
static bool splits_expression(const char *word, const char *to, const char *next) {
    bool starts_setting = next[strspn(next, "abcdefghijklmnopqrstuvwxyz")] == '=';
    return !starts_setting && to - word >= 5 && strncmp(word, "expr=", 5) == 0 &&
           (strchr("=+-*/", to[-1]) || strchr("+-*/(", *next));
}

void tidy(char *text) {
    char *to = text, *word = text;
    bool gap = false, spaced = false; // whether white space comes before this character, and came before the last
    for (const char *from = text; *from; from++) {
        if (isspace((unsigned char)*from)) {
            gap = true;
            continue;
        }
        // "a = 3" and "a= 3" are one word, but "out= fill=signed", which an empty choice leaves, is two.
        bool joins = to == text || strchr(",({", to[-1]) || strchr(",)}=", *from) ||
                     (to[-1] == '=' && (spaced || strchr("0123456789-(", *from)));
        if (gap && !joins && !splits_expression(word, to, from)) {
            *to++ = ' ';
            word = to;
        }
        spaced = gap;
        gap = false;
        *to++ = (char)tolower((unsigned char)*from);
    }
    *to = '\0';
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
    *real = plain_strtod(text, &end);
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

assay_status read_size(const char *text, int64_t *bytes, assay_error *error) {
    static const char prefixes[] = "kmgt";
    char *unit = NULL;
    double size = plain_strtod(text, &unit);
    bool has_number = unit != text;
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (prefix) {
        bool binary = tolower((unsigned char)*++unit) == 'i';
        size *= pow(binary || !*unit ? 1024 : 1000, (double)(prefix - prefixes + 1));
        unit += binary;
    }
    if (!has_number || (*unit && strcasecmp(unit, "b") != 0) || !(size >= 0 && size < 0x1p62))
        return assay_fail(error, ASSAY_BAD_INPUT, "'%.100s' is not a size such as 4096, 256KiB, 500MB or 1.5GiB", text);
    *bytes = (int64_t)ceil(size);
    return ASSAY_OK;
}
