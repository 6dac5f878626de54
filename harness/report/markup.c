// Writes XML and HTML through libxml2.
#include "report/markup.h"

// libxml2 would print a complaint of its own if it heard of a failed write.
static int write_bytes(void *file, const char *bytes, int count) {
    fwrite(bytes, 1, (size_t)count, file);
    return count;
}

markup markup_open(FILE *file) {
    xmlOutputBuffer *buffer = xmlOutputBufferCreateIO(write_bytes, NULL, file, NULL);
    xmlTextWriter *writer = buffer ? xmlNewTextWriter(buffer) : NULL;
    if (!writer)
        xmlOutputBufferClose(buffer);
    return (markup){writer, xmlTextWriterSetIndent(writer, 1) < 0};
}

bool markup_close(markup *markup) {
    markup->failed |= xmlTextWriterFlush(markup->writer) < 0;
    xmlFreeTextWriter(markup->writer);
    return !markup->failed;
}

void markup_start(markup *markup, const char *element) {
    markup->failed |= xmlTextWriterStartElement(markup->writer, (const xmlChar *)element) < 0;
}

void markup_attribute(markup *markup, const char *name, const char *value) {
    markup->failed |= xmlTextWriterWriteAttribute(markup->writer, (const xmlChar *)name, (const xmlChar *)value) < 0;
}

void markup_format(markup *markup, const char *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    markup->failed |= xmlTextWriterWriteVFormatAttribute(markup->writer, (const xmlChar *)name, format, arguments) < 0;
    va_end(arguments);
}

void markup_element(markup *markup, const char *element, const char *class_name, const char *text) {
    markup_start(markup, element);
    if (class_name)
        markup_attribute(markup, "class", class_name);
    markup_text(markup, text);
    markup_end(markup);
}

void markup_text(markup *markup, const char *text) {
    markup->failed |= xmlTextWriterWriteString(markup->writer, (const xmlChar *)text) < 0;
}

void markup_end(markup *markup) {
    markup->failed |= xmlTextWriterEndElement(markup->writer) < 0;
}
