// Replaces the characters that a report cannot hold.
#include "results/text.h"

#include "core/base.h"
#include <libxml/parserInternals.h>

static const char REPLACEMENT[] = "\xef\xbf\xbd";
enum { REPLACEMENT_BYTES = 3, LONGEST_CHARACTER = 4 };

static bool is_valid(int code) {
    return (code > 0 && code < 0xD800) || (code > 0xDFFF && code <= 0x10FFFF);
}

static bool is_printable(int code) {
    return xmlIsCharQ(code) && code != '\r' && (code < 0x7F || code > 0x9F);
}

// Older versions of libxml2 also decode a character that starts with a continuation byte, or has more bytes than it
// needs.
static bool is_well_formed(const char *bytes, int code, int length) {
    return (*bytes & 0xC0) != 0x80 && length == 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

static char *keep_only(const char *bytes, bool (*keeps)(int code)) {
    char *text = malloc(REPLACEMENT_BYTES * strlen(bytes) + 1), *end = text;
    if (!text)
        return NULL;
    while (*bytes) {
        int length = LONGEST_CHARACTER;
        int code = xmlGetUTF8Char((const xmlChar *)bytes, &length);
        bool is_kept = keeps(code) && is_well_formed(bytes, code, length);
        end = mempcpy(end, is_kept ? bytes : REPLACEMENT, is_kept ? length : REPLACEMENT_BYTES);
        bytes += code < 0 ? 1 : length;
    }
    *end = 0;
    return text;
}

char *text_valid(const char *bytes) {
    return keep_only(bytes, is_valid);
}

char *text_printable(const char *bytes) {
    return keep_only(bytes, is_printable);
}

void skip_byte_order_mark(FILE *file) {
    int byte = getc(file);
    for (const char *mark = "\xef\xbb\xbf"; *mark && byte == (unsigned char)*mark; mark++)
        byte = getc(file);
    ungetc(byte, file);
}
