// The stage `identity`: what was tested, and with what.
#include "qualify/identity.h"

// The build defines it, where the sources are a checkout.
#ifndef ASSAY_COMMIT
#define ASSAY_COMMIT ""
#endif

static void add_fact(json_t *stage, row row) {
    row.grade = (row.text ? !*row.text : isnan(row.value)) ? GRADE_UNKNOWN : GRADE_INFO;
    stage_put(stage, row_to_json(&row));
}

static void describe_card(json_t *stage, const json_t *device, const logbook *logbook) {
    const card_facts *facts = &logbook->facts;
    double width = logbook->highest[GAUGE_LINK_WIDTH];
    phrase narrow = phrase_of("the card and its slot can do %.0f", facts->widest_link);
    phrase hidden = phrase_of("%d of them are hidden from this process, or lost", facts->hidden_cards);
    add_fact(stage, (row){"uuid", .text = text_at(device, "uuid")});
    add_fact(stage, (row){"serial", .text = facts->serial});
    add_fact(stage, (row){"pci address", .text = text_at(device, "pci_address")});
    add_fact(stage, (row){"link generation", .value = logbook->highest[GAUGE_LINK_GENERATION]});
    add_fact(stage, (row){"link width", .value = width, .note = width < facts->widest_link ? narrow.text : NULL});
    add_fact(stage, (row){"gpu links", .value = logbook->lowest[GAUGE_GPU_LINKS_UP]});
    add_fact(stage, (row){"firmware", .text = facts->firmware});
    add_fact(stage, (row){"ecc mode", .text = facts->ecc_mode});
    add_fact(stage, (row){"power limit", .value = facts->power_limit, .unit = "W"});
    add_fact(stage, (row){"cards in the node", .value = facts->cards_in_node,
                          .note = facts->hidden_cards ? hidden.text : NULL});
    add_fact(stage, (row){"driver", .text = facts->driver});
    add_fact(stage, (row){"driver interface", .text = text_at(device, "driver")});
    add_fact(stage, (row){"runtime", .text = text_at(device, "runtime")});
}

json_t *describe_identity(const json_t *device, const logbook *logbook) {
    json_t *stage = stage_new("identity");
    if (!device) {
        stage_lower(stage, GRADE_SKIP, "the device cannot be used");
        return stage;
    }
    add_fact(stage, (row){"model", .text = text_at(device, "name")});
    add_fact(stage, (row){"architecture", .text = text_at(device, "architecture")});
    add_fact(stage, (row){"processors", .value = number_at(device, "processors")});
    add_fact(stage, (row){"memory", .value = round(1e-6 * number_at(device, "memory_bytes")) / 1000, .unit = "GB"});
    if (*text_at(device, "uuid") || *text_at(device, "pci_address"))
        describe_card(stage, device, logbook);
    else if (*text_at(device, "driver"))
        add_fact(stage, (row){"driver", .text = text_at(device, "driver")});
    EACH_ITEM(backend, json_object_get(device, "backends")) {
        if (*text_at(backend, "version"))
            STAGE_ADD(stage, .name = phrase_of("backend %s", text_at(backend, "name")).text,
                      .text = text_at(backend, "version"));
    }
    add_fact(stage, (row){"assay", .text = ASSAY_VERSION});
    add_fact(stage, (row){"commit", .text = ASSAY_COMMIT});
    return stage;
}
