// Writes a qualification in the text format of Prometheus.
#include "report/metrics.h"

#include "results/card.h"

static void write_label(FILE *file, const char *before, const char *name, const char *value) {
    fprintf(file, "%s%s=\"", before, name);
    for (; *value; value++)
        if (strchr("\\\"\n", *value))
            fprintf(file, "\\%c", *value == '\n' ? 'n' : *value);
        else
            fputc(*value, file);
    fputc('"', file);
}

// The caller may add labels, and ends the line.
static void start_sample(FILE *file, const char *metric, const json_t *card) {
    fputs(metric, file);
    write_label(file, "{", "node", card_node(card));
    write_label(file, ",", "card",
                or_else(text_at(card, "stands_for"),
                        or_else(text_at(card, "folder"), text_at(device_under_test(card), "device"))));
    write_label(file, ",", "uuid", text_at(device_under_test(card), "uuid"));
}

static void write_heading(FILE *file, const char *metric, const char *help) {
    fprintf(file, "# HELP %s %s\n# TYPE %s gauge\n", metric, help, metric);
}

static void write_rates(FILE *file, const json_t *cards, const char *metric, const char *help, const char *unit) {
    write_heading(file, metric, help);
    EACH_ITEM(card, cards) {
        EACH_MEMBER(entry, json_object_get(card, "speeds")) {
            speed speed = speed_from_json(entry);
            if (strcmp(speed.unit, unit) != 0)
                continue;
            start_sample(file, metric, card);
            write_label(file, ",", "name", basename(entry_key));
            fprintf(file, "} %.6g\n", 1e9 * speed.value);
        }
    }
}

void render_metrics(const digest *digest, FILE *file) {
    json_t *cards = digest_cards(digest);
    write_heading(file, "assay_exit_status", "0 accepted, 1 rejected, 3 inconclusive, 4 too slow.");
    EACH_ITEM(card, cards) {
        start_sample(file, "assay_exit_status", card);
        fprintf(file, "} %d\n", card_exit_status(card));
    }
    write_heading(file, "assay_start_time_seconds", "When the qualification started, since 1970.");
    EACH_ITEM(card, cards) {
        int64_t milliseconds = count_at(json_object_get(card, "environment"), "qualified_ms");
        if (!milliseconds)
            continue;
        start_sample(file, "assay_start_time_seconds", card);
        fprintf(file, "} %" PRId64 "\n", milliseconds / 1000);
    }
    write_rates(file, cards, "assay_bytes_per_second", "The rates of the stages bandwidth, links and collectives.",
                "GB/s");
    write_rates(file, cards, "assay_flops_per_second", "The rates of the stage compute.", "GFLOP/s");
    json_decref(cards);
}
