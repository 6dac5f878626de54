// The stages that use the device: the supervisor's side, and the main function of their processes.
#include "qualify/stage.h"

#include "qualify/stage_context.h"
#include "run/process.h"

#include <sys/socket.h>

static const struct {
    const char *name;
    assay_status (*run)(stage_context *stage, assay_error *error);
    bool multiplies;  // so it needs the vendors' libraries, which are slow to load
    bool is_optional; // a device that cannot run it can still be accepted
} stages[] = {
    {"numerics", measure_numerics, .multiplies = true},
    {"memory", .run = test_memory},
    {"bandwidth", .run = measure_bandwidth},
    {"links", test_links, .is_optional = true},
    {"collectives", test_collectives, .is_optional = true},
    {"compute", measure_compute, .multiplies = true},
    {"soak", soak, .multiplies = true},
};

const char *stage_name_at(int position) {
    return position < ASSAY_COUNT(stages) ? stages[position].name : NULL;
}

static int position_of(const char *name) {
    int position = 0;
    while (position < ASSAY_COUNT(stages) && strcmp(stages[position].name, name) != 0)
        position++;
    return position;
}

static void record_death(process *process, json_t *stage) {
    answer death;
    process_bury(process, &death);
    if (*text_at(stage, "against"))
        STAGE_ADD(stage, .name = "the group", .text = "stopped", .note = death.finding.reason, .grade = GRADE_ERROR,
                  .against = text_at(stage, "against"));
    else
        stage_lower(stage, GRADE_ERROR, death.finding.reason);
}

static void record_end(json_t *stage, const json_t *message) {
    if (grade_of(message) == GRADE_SKIP && stages[position_of(text_at(stage, "name"))].is_optional)
        json_object_set_new(stage, "required", json_false());
    stage_lower(stage, grade_of(message), text_at(message, "reason"));
}

// Takes one message, and says whether it was the last.
static bool hear(process *process, json_t *stage, const stage_listener *listener) {
    char text[1 << 16];
    json_t *message = json_loadb(text, process_receive(process, text, sizeof text), 0, NULL);
    if (!message) {
        record_death(process, stage);
        return true;
    }
    json_t *row = json_object_get(message, "row"), *series = json_object_get(message, "series");
    bool is_last = json_object_get(message, "status");
    if (row) {
        // What is unknown counts only if it calls for an action.
        if (json_object_get(row, "action"))
            stage_lower(stage, grade_of(row), row_phrase(row).text);
        stage_put(stage, json_incref(row));
    } else if (is_last) {
        record_end(stage, message);
    } else if (flag_at(message, "meet")) {
        listener->meet(listener->context);
        send(process->socket, "", 1, MSG_NOSIGNAL);
    } else {
        json_object_update(stage, message);
    }
    if (series || grade_of(row) >= GRADE_FAIL)
        listener->on_news(listener->context);
    json_decref(message);
    return is_last;
}

void stage_supervise(json_t *stage, const settings *settings, const stage_options *options,
                     const stage_listener *listener) {
    process process;
    assay_error error = NO_ERROR;
    if (process_start_task(&process, settings, text_at(stage, "name"), &error) != ASSAY_OK) {
        stage_lower(stage, GRADE_SKIP, error.detail);
        return;
    }
    send(process.socket, options, sizeof *options, MSG_NOSIGNAL); // a failure shows as the process's death
    bool ended = false;
    while (!ended && process_wait(&process, 1) == 0)
        ended = hear(&process, stage, listener);
    json_object_del(stage, "against");
    if (!ended)
        stage_lower(stage, GRADE_SKIP, "the run was interrupted");
    answer unused;
    if (ended)
        process_stop(&process, 1, &unused);
    process_kill(&process, 1);
}

int stage_main(const char *name) {
    int position = position_of(name);
    settings settings;
    stage_options options;
    session session;
    if (!session_connect(&session, &settings) || position == ASSAY_COUNT(stages) ||
        recv(WORKER_SOCKET, &options, sizeof options, 0) != sizeof options)
        return 2;

    if (!stages[position].multiplies && settings.choice == BACKENDS_ALL)
        settings.choice = BACKENDS_OWN;
    stage_context stage;
    assay_error error = NO_ERROR;
    assay_status status = session_open(&session, &error);
    if (status == ASSAY_OK)
        status = stage_open(&stage, &session, &options, &error);
    if (status == ASSAY_OK)
        status = stages[position].run(&stage, &error);
    if (status != ASSAY_OK && status != ASSAY_UNSUPPORTED && status != ASSAY_OUT_OF_MEMORY) {
        error.category = status;
        session_abandon(&session, &error);
    }
    grade grade = status == ASSAY_OK ? GRADE_PASS : status == ASSAY_UNSUPPORTED ? GRADE_SKIP : GRADE_UNKNOWN;
    stage_send(json_pack("{s:s,s:o}", "status", grade_name(grade), "reason", text_to_json(error.detail)));
    session_close(&session);
    return 0;
}
