#include "mutate/mutation.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct span {
    size_t at;
    size_t length;
};

typedef bool byte_class(uint8_t byte);

static bool in_number(uint8_t byte)
{
    return isdigit(byte) || byte == '-' || byte == '.';
}

static bool in_word(uint8_t byte)
{
    return isalnum(byte) || byte == '-' || byte == '_';
}

static bool in_line(uint8_t byte)
{
    return byte != '\n';
}

static bool in_item(uint8_t byte)
{
    return byte != '|';
}

/* The first run of such bytes from a random place on. It is empty if there is none. */
static struct span random_run(const uint8_t *data, size_t size, byte_class *belongs)
{
    size_t start = random_below(size);
    while (start < size && !belongs(data[start]))
        start++;
    size_t end = start;
    while (end < size && belongs(data[end]))
        end++;
    while (start > 0 && belongs(data[start - 1]))
        start--;
    return (struct span){start, end - start};
}

static void change_number(struct mutation *mutation)
{
    static const char *const oddities[] = {
        "nan", "inf", "-inf", "1e308", "1e-320",
        "-0",  "0.5", "1e19", "0x10",  "99999999999999999999",
    };
    struct span number = random_run(mutation->data, mutation->size, in_number);
    char text[32];
    snprintf(text, sizeof text, "%.*s", (int)number.length, (char *)mutation->data + number.at);
    snprintf(text, sizeof text, "%" PRId64, random_integer(strtoll(text, NULL, 10)));
    const char *with = one_in(8) ? RANDOM_OF(oddities) : text;
    replace_bytes(mutation, number.at, number.length, with, strlen(with));
}

/* Puts a run from `from` in the place of one, or before it. */
static void copy_run(struct mutation *mutation, byte_class *belongs, struct bytes from,
                     byte_class *belongs_there)
{
    struct span to = random_run(mutation->data, mutation->size, belongs);
    struct span run = random_run(from.data, from.size, belongs_there);
    bool inserts = one_in(3);
    bool takes_separator = inserts && belongs == belongs_there && run.at + run.length < from.size;
    replace_bytes(mutation, to.at, inserts ? 0 : to.length, from.data + run.at,
                  run.length + takes_separator);
}

static void remove_run(struct mutation *mutation, byte_class *belongs)
{
    struct span run = random_run(mutation->data, mutation->size, belongs);
    replace_bytes(mutation, run.at, run.length + (run.at + run.length < mutation->size), NULL, 0);
}

void cross_lines(struct mutation *mutation, struct bytes other)
{
    copy_run(mutation, in_line, other, in_line);
}

void mutate_text(struct mutation *mutation, const char *words)
{
    byte_class *unit = one_in(2) ? in_word : in_line;
    size_t choice = random_below(10);
    if (choice < 3)
        change_number(mutation);
    else if (choice < 5)
        copy_run(mutation, in_word, (struct bytes){(const uint8_t *)words, strlen(words)}, in_item);
    else if (choice < 7)
        copy_run(mutation, unit, (struct bytes){mutation->data, mutation->size}, unit);
    else if (choice < 8)
        remove_run(mutation, unit);
    else
        mutate_bytes(mutation);
}
