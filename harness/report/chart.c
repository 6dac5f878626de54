// Draws charts and maps. Their colours and strokes are classes, which the page's style sheet defines.
#include "report/chart.h"

#include "core/names.h"

enum { WIDTH = 560, PLOT_HEIGHT = 210, LANE_HEIGHT = 20, TOP = 22, BOTTOM = 40, RIGHT = 16, COLOURS = 7 };
enum { LEFT = 54, LEFT_OF_LANES = 300, WIDTH_WITH_LANES = 1120, LANE_CHARACTERS = 48, MOST_TICKS = 12 };

void chart_add(store *store, chart *chart, const char *name, stroke stroke, point point) {
    series *series = chart ? list_find(store, &chart->series, KEY(name), sizeof *series, INT64_MAX) : NULL;
    struct point *added = series ? list_add(store, &series->points, sizeof *added) : NULL;
    if (!added)
        return;
    if (!series->name)
        series->name = store_text(store, "%s", name);
    series->stroke = stroke;
    *added = (struct point){added->entry, point.x, point.y, point.label};
}

// Its ends and steps are logarithms where the chart is logarithmic.
typedef struct axis {
    bool is_logarithmic;
    double low, high, step;
    double start, end; // in pixels
} axis;

static double scaled(const axis *axis, double value) {
    value = axis->is_logarithmic ? log10(value) : value;
    return fabs(value) < 1e30 ? value : NAN;
}

static double pixel_of(const axis *axis, double scaled) {
    return axis->start + (scaled - axis->low) / (axis->high - axis->low) * (axis->end - axis->start);
}

static double pixel(const axis *axis, double value) {
    return pixel_of(axis, scaled(axis, value));
}

// Widens the axis to round steps: 1, 2 or 5 times a power of ten, or whole decades.
static void round_off(axis *axis) {
    if (!(axis->high > axis->low)) {
        axis->low = isnan(axis->low) ? 0 : axis->low;
        axis->high = axis->low + (axis->is_logarithmic ? 1 : fmax(1, fabs(axis->low)));
    }
    double rough = (axis->high - axis->low) / 6, power = pow(10, floor(log10(rough)));
    axis->step = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    axis->step = axis->is_logarithmic ? fmax(1, axis->step) : axis->step;
    axis->low = floor(axis->low / axis->step) * axis->step;
    axis->high = ceil(axis->high / axis->step) * axis->step;
}

// A linear axis includes zero, so that a small change looks small.
static void fit_axes(const chart *chart, axis *x, axis *y) {
    x->low = x->high = y->low = y->high = chart->is_logarithmic ? NAN : 0;
    EACH(series, series, chart->series) {
        EACH(point, point, series->points) {
            double across = scaled(x, point->x), up = scaled(y, point->y);
            if (isnan(across) || isnan(up))
                continue;
            x->low = fmin(x->low, across), x->high = fmax(x->high, across);
            y->low = fmin(y->low, up), y->high = fmax(y->high, up);
        }
    }
    round_off(x);
    round_off(y);
    if (chart->lanes.count)
        y->low = (double)chart->lanes.count - 0.5, y->high = -0.5;
}

static phrase tick_label(const axis *axis, double tick) {
    double value = axis->is_logarithmic ? pow(10, tick) : fabs(tick) < axis->step / 2 ? 0 : tick;
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    int thousands = 0;
    for (; fabs(value) >= (axis->is_logarithmic ? 999.5 : 1e5) && thousands < 4; thousands++)
        value /= 1000;
    return phrase_of("%g%s", value, prefixes[thousands]);
}

static void draw_text(markup *markup, const char *class_name, double x, double y, const char *text) {
    markup_start(markup, "text");
    markup_attribute(markup, "class", class_name);
    markup_format(markup, "x", "%.1f", x);
    markup_format(markup, "y", "%.1f", y);
    markup_text(markup, text);
    markup_end(markup);
}

static void draw_path(markup *markup, const char *class_name, const char *steps) {
    markup_start(markup, "path");
    markup_attribute(markup, "class", class_name);
    markup_attribute(markup, "d", steps);
    markup_end(markup);
}

static phrase shortened(const char *text, int most_bytes) {
    int length = (int)strnlen(text, (size_t)most_bytes);
    while ((text[length] & 0xC0) == 0x80)
        length--;
    return phrase_of("%.*s%s", length, text, text[length] ? "..." : "");
}

static void draw_grid(markup *markup, const chart *chart, const axis *x, const axis *y) {
    for (int i = 0; i < MOST_TICKS && x->low + (i - 0.5) * x->step < x->high; i++) {
        double tick = x->low + i * x->step, at = pixel_of(x, tick);
        draw_path(markup, "grid", phrase_of("M%.1f %.1fV%.1f", at, y->start, y->end).text);
        draw_text(markup, "middle", at, y->start + 15, tick_label(x, tick).text);
    }
    const note *lane = chart->lanes.first;
    for (int i = 0; chart->lanes.count ? lane != NULL : i < MOST_TICKS && y->low + (i - 0.5) * y->step < y->high; i++) {
        double tick = lane ? i : y->low + i * y->step, at = pixel_of(y, tick);
        draw_path(markup, "grid", phrase_of("M%.1f %.1fH%.1f", x->start, at, x->end).text);
        draw_text(markup, "end", x->start - 6, at + 4,
                  lane ? shortened(lane->text, LANE_CHARACTERS).text : tick_label(y, tick).text);
        lane = lane ? (const note *)lane->entry.next : NULL;
    }
    draw_text(markup, "middle", (x->start + x->end) / 2, y->start + 33, chart->x_label);
    draw_text(markup, "start", 4, 11, chart->y_label);
}

static void draw_spans(markup *markup, const chart *chart, const axis *x, const axis *y) {
    bool shaded = false;
    EACH(span, span, chart->spans) {
        double from = fmax(pixel(x, span->from), x->start), to = fmin(pixel(x, span->to), x->end);
        if (!(to - from >= 1))
            continue;
        if ((shaded = !shaded))
            draw_path(markup, "span", phrase_of("M%.1f %.1fH%.1fV%.1fH%.1fz", from, y->start, to, y->end, from).text);
        if (to - from > 5.5 * (double)strlen(span->name))
            draw_text(markup, "middle", (from + to) / 2, y->start - 5, span->name);
    }
}

static void draw_series(markup *markup, const series *series, const axis *x, const axis *y) {
    const point *previous = NULL;
    EACH(point, point, series->points) {
        double across = pixel(x, point->x), up = pixel(y, point->y);
        bool visible = isfinite(across) && isfinite(up), is_line = series->stroke == LINE || series->stroke == LIMIT;
        if (visible && is_line) {
            const struct point *from = previous ? previous : point;
            draw_path(markup, series->stroke == LINE ? "line" : "limit",
                      phrase_of("M%.1f %.1fL%.1f %.1f", pixel(x, from->x), pixel(y, from->y), across, up).text);
        } else if (visible) {
            markup_start(markup, "circle");
            markup_format(markup, "cx", "%.1f", across);
            markup_format(markup, "cy", "%.1f", up);
            markup_attribute(markup, "r", "3.5");
            if (point->label)
                markup_element(markup, "title", NULL, point->label);
            markup_end(markup);
        }
        previous = visible ? point : NULL;
    }
}

static phrase colour_of(const series *series, int place) {
    return series->stroke == ALARM ? phrase_of("alarm") : phrase_of("colour%d", place % COLOURS);
}

static void draw_caption(markup *markup, const chart *chart, const char *caption) {
    int place = 0;
    markup_start(markup, "figcaption");
    markup_element(markup, "b", NULL, caption);
    EACH(series, series, chart->series) {
        const char *mark = series->stroke == LIMIT ? "limit" : series->stroke == LINE ? "line" : "dots";
        if (*series->name)
            markup_element(markup, "span", phrase_of("key-%s %s", mark, colour_of(series, place).text).text,
                           series->name);
        place++;
    }
    markup_end(markup);
}

void chart_draw(markup *markup, const chart *chart, const char *caption) {
    int lanes = (int)chart->lanes.count, height = lanes ? LANE_HEIGHT * lanes : PLOT_HEIGHT, place = 0;
    int width = lanes ? WIDTH_WITH_LANES : WIDTH;
    axis x = {chart->is_logarithmic, .start = lanes ? LEFT_OF_LANES : LEFT, .end = width - RIGHT};
    axis y = {chart->is_logarithmic, .start = TOP + height, .end = TOP};
    fit_axes(chart, &x, &y);
    markup_start(markup, "figure");
    markup_attribute(markup, "class", lanes ? "chart wide" : "chart");
    draw_caption(markup, chart, caption);
    markup_start(markup, "svg");
    markup_format(markup, "viewBox", "0 0 %d %d", width, TOP + height + BOTTOM);
    markup_attribute(markup, "role", "img");
    markup_attribute(markup, "aria-label", caption);
    draw_spans(markup, chart, &x, &y);
    draw_grid(markup, chart, &x, &y);
    EACH(series, series, chart->series) {
        markup_start(markup, "g");
        markup_attribute(markup, "class", colour_of(series, place++).text);
        draw_series(markup, series, &x, &y);
        markup_end(markup);
    }
    markup_end(markup);
    markup_end(markup);
}

void map_draw(markup *markup, const char *map, const char *shape) {
    enum { MOST_CELLS = 64 };
    int columns = (int)strcspn(map, "/"), length = (int)strnlen(map, MOST_CELLS * (MOST_CELLS + 1));
    int rows = (length + 1) / (columns + 1);
    if (!columns || columns > MOST_CELLS || map[length] || (length + 1) % (columns + 1) ||
        map[strspn(map, "/.123456789")])
        return;
    markup_start(markup, "figure");
    markup_attribute(markup, "class", "map");
    markup_start(markup, "svg");
    markup_format(markup, "viewBox", "0 0 %d %d", columns, rows);
    markup_attribute(markup, "preserveAspectRatio", "none");
    markup_format(markup, "height", "%d", (int)smaller(160, larger(20, 160 * rows / columns)));
    markup_format(markup, "width", "%d", (int)smaller(160, larger(20, 160 * columns / rows)));
    for (int at = 0, run = 1; at < length; at += run) {
        run = (int)strspn(map + at, (char[]){map[at], '\0'});
        if (map[at] == '.' || map[at] == '/')
            continue;
        markup_start(markup, "path");
        markup_format(markup, "d", "M%d %dh%dv1h-%dz", at % (columns + 1), at / (columns + 1), run, run);
        markup_format(markup, "opacity", "%.2f", 0.37 + 0.07 * (map[at] - '0'));
        markup_end(markup);
    }
    markup_end(markup);
    markup_element(markup, "figcaption", NULL, phrase_of("wrong elements in %s", shortened(shape, 200).text).text);
    markup_end(markup);
}
