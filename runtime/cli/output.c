#include "cli/output.h"

#include "base/checked.h"
#include "base/json.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_COLUMNS 32
#define ESCAPE_GROWTH 4

static char *format_escaped(const char *format, va_list arguments)
{
    char *raw;
    int length = vasprintf(&raw, format, arguments);
    if (length < 0)
        return NULL;
    size_t size = (size_t)length * ESCAPE_GROWTH + 1;
    char *escaped = malloc(size);
    if (escaped)
        text_escape(escaped, size, raw);
    free(raw);
    return escaped;
}

static void put_line(FILE *stream, const char *prefix, const char *format, va_list arguments)
{
    char *text = format_escaped(format, arguments);
    fprintf(stream, "%s%s\n", prefix, text ? text : "out of memory");
    free(text);
}

void print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put_line(stdout, "", format, arguments);
    va_end(arguments);
}

void print_problem(const char *format, ...)
{
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    put_line(stderr, "ringside: ", format, arguments);
    va_end(arguments);
}

int print_json(json_t *report, struct error *error)
{
    /* As ASCII, because JSON lets DEL and the C1 controls through otherwise. */
    char *text = json_dumps(report, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    json_decref(report);
    if (!text)
        return fail_memory(error);
    puts(text);
    free(text);
    return 0;
}

int print_report(const struct arguments *arguments, json_t *report,
                 int (*print_text)(const json_t *report, struct error *error), struct error *error)
{
    if (!report)
        return fail_memory(error);
    if (flag_is_on(arguments, "json"))
        return print_json(report, error);
    int status = print_text(report, error);
    json_decref(report);
    return status;
}

int print_outcome(const struct arguments *arguments, const char *kind, const char *name,
                  const char *outcome, struct error *error)
{
    if (flag_is_on(arguments, "json"))
        return print_json(json_pack("{so ss}", kind, json_text(name), "status", outcome), error);
    if (name)
        print_line("%s %s: %s", kind, name, outcome);
    else
        print_line("%s", outcome);
    return 0;
}

const char *member_text(const json_t *object, const char *key)
{
    const char *text = json_text_in(object, key);
    return text ? text : "";
}

long long member_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double member_real(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool member_is_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static bool make_room(struct table *table)
{
    if (table->count < table->capacity)
        return true;
    size_t capacity = table->capacity ? table->capacity * 2 : MAX_COLUMNS;
    char **cells = reallocarray(table->cells, capacity, sizeof *cells);
    if (!cells)
        return false;
    table->cells = cells;
    table->capacity = capacity;
    return true;
}

void table_add(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *cell = make_room(table) ? format_escaped(format, arguments) : NULL;
    va_end(arguments);
    if (cell)
        table->cells[table->count++] = cell;
    else
        table->out_of_memory = true;
}

void table_add_row(struct table *table, const char *const *texts)
{
    for (; *texts; texts++)
        table_add(table, "%s", *texts);
}

static int text_width(const char *text)
{
    int width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static void print_row(const struct table *table, char *const *cells, const int *widths)
{
    /* Blanks wait for the next text, so that no line ends with them. */
    int blanks = 0;
    FILE *out = table->out ? table->out : stdout;
    fputs(table->indent ? table->indent : "", out);
    for (size_t column = 0; column < table->columns; column++) {
        int spare = widths[column] - text_width(cells[column]);
        int before = table->right_aligned >> column & 1 ? spare : 0;
        blanks += before;
        if (*cells[column]) {
            fprintf(out, "%*s%s", blanks, "", cells[column]);
            blanks = 0;
        }
        blanks += spare - before + 2;
    }
    fputc('\n', out);
}

int table_print(struct table *table, struct error *error)
{
    int widths[MAX_COLUMNS] = {0};
    for (size_t i = 0; i < table->count; i++)
        if (text_width(table->cells[i]) > widths[i % table->columns])
            widths[i % table->columns] = text_width(table->cells[i]);
    for (size_t i = 0; i + table->columns <= table->count && !table->out_of_memory;
         i += table->columns)
        print_row(table, &table->cells[i], widths);
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i]);
    free(table->cells);
    return table->out_of_memory ? fail_memory(error) : 0;
}

struct short_text time_text(int64_t nanoseconds)
{
    static const char *const units[] = {"ns", "µs", "ms", "s"};
    double amount = (double)nanoseconds;
    size_t unit = 0;
    for (; amount >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1000;
    int decimals = unit == 0 ? 0 : (amount < 99.95) + (amount < 9.995);
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", decimals, amount, units[unit]);
    return out;
}

void put_xml_text(FILE *file, const char *text, size_t max_bytes)
{
    char printable[512];
    text_escape(printable, max_bytes < sizeof printable ? max_bytes + 1 : sizeof printable, text);
    for (const char *at = printable; *at; at++) {
        if (strchr("<>&", *at))
            fprintf(file, "&#%d;", *at);
        else if (strncmp(at, "\xef\xbf\xbe", 3) == 0 || strncmp(at, "\xef\xbf\xbf", 3) == 0)
            at += 2; /* U+FFFE and U+FFFF are UTF-8, but not XML */
        else
            fputc(*at, file);
    }
}

int print_deviations(const json_t *outputs, struct error *error)
{
    struct table table = {.columns = 4, .right_aligned = ~1u, .indent = "  "};
    table_add_row(&table,
                  (const char *[]){"OUTPUT", "LARGEST DIFFERENCE", "RMS", "LARGEST VALUE", NULL});
    size_t i;
    const json_t *output;
    json_array_foreach (outputs, i, output) {
        table_add(&table, "%s", member_text(output, "name"));
        table_add(&table, "%.3g", member_real(output, "largest"));
        table_add(&table, "%.3g", member_real(output, "rms"));
        table_add(&table, "%.3g", member_real(output, "scale"));
    }
    return table_print(&table, error);
}
