// Charts of points and lines, and the map of a failure, drawn as SVG.
#ifndef REPORT_CHART_H
#define REPORT_CHART_H

#include "report/markup.h"
#include "report/store.h"

typedef struct point {
    entry entry;
    double x, y;
    const char *label; // shown under the pointer; may be NULL
} point;

// A LIMIT is a dashed line. An ALARM is dots in the colour of a failure.
typedef enum stroke { DOTS, LINE, LIMIT, ALARM } stroke;

typedef struct series {
    entry entry;
    const char *name;
    stroke stroke;
    list points; // a line breaks at one that cannot be drawn
} series;

// A named stretch of the x axis.
typedef struct span {
    entry entry;
    const char *name;
    double from, to;
} span;

typedef struct chart {
    const char *x_label, *y_label;
    bool is_logarithmic; // on both axes
    list series, spans;
    list lanes; // of notes: if there are any, they name y = 0, 1, ... from the top
} chart;

// Adds the point to the series of that name, which is made if need be. The chart may be NULL.
void chart_add(store *store, chart *chart, const char *name, stroke stroke, point point);
void chart_draw(markup *markup, const chart *chart, const char *caption);
// Draws nothing for a map that is malformed.
void map_draw(markup *markup, const char *map, const char *shape);

#endif
