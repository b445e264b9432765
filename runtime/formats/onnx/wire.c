#include "formats/onnx/wire.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are used as the file has them");

#define MAX_VARINT_BYTES 10
#define MAX_FIELD_NUMBER ((1u << 29) - 1)

static enum wire_status take_bytes(struct bytes *rest, uint64_t size, struct bytes *taken)
{
    if (size > rest->size)
        return WIRE_CUT_SHORT;
    *taken = (struct bytes){rest->data, size};
    *rest = (struct bytes){rest->data + size, rest->size - size};
    return WIRE_OK;
}

static enum wire_status take_number(struct bytes *rest, enum wire_type type, uint64_t *number,
                                    struct bytes *taken)
{
    *number = 0;
    if (type == WIRE_FIXED32 || type == WIRE_FIXED64) {
        enum wire_status status = take_bytes(rest, type == WIRE_FIXED32 ? 4 : 8, taken);
        if (status == WIRE_OK)
            memcpy(number, taken->data, taken->size);
        return status;
    }
    for (size_t i = 0; type == WIRE_VARINT && i < MAX_VARINT_BYTES; i++) {
        if (i == rest->size)
            return WIRE_CUT_SHORT;
        *number |= (uint64_t)(rest->data[i] & 0x7f) << 7 * i;
        if (rest->data[i] < 0x80)
            return take_bytes(rest, i + 1, taken);
    }
    return WIRE_INVALID;
}

enum wire_status wire_take(struct bytes *rest, struct field *field)
{
    uint64_t number;
    enum wire_status status = take_number(rest, WIRE_VARINT, &number, &field->value);
    if (status != WIRE_OK)
        return status;
    if (number >> 3 == 0 || number >> 3 > MAX_FIELD_NUMBER)
        return WIRE_INVALID;
    field->number = (uint32_t)(number >> 3);
    field->type = (enum wire_type)(number & 7);
    if (field->type != WIRE_BYTES)
        return take_number(rest, field->type, &number, &field->value);
    status = take_number(rest, WIRE_VARINT, &number, &field->value);
    return status == WIRE_OK ? take_bytes(rest, number, &field->value) : status;
}

enum wire_status wire_check(struct bytes message)
{
    enum wire_status status = WIRE_OK;
    for (struct field field; status == WIRE_OK && message.size > 0;)
        status = wire_take(&message, &field);
    return status;
}

bool wire_next(struct bytes *rest, enum large_field number, struct bytes *value)
{
    for (struct field field; wire_take(rest, &field) == WIRE_OK;) {
        if (field.number == number && field.type == WIRE_BYTES) {
            *value = field.value;
            return true;
        }
    }
    return false;
}

bool wire_last(struct bytes message, enum large_field number, struct bytes *value)
{
    bool found = false;
    *value = (struct bytes){0};
    while (wire_next(&message, number, value))
        found = true;
    return found;
}

size_t wire_count(struct bytes message, enum large_field number)
{
    size_t count = 0;
    for (struct bytes value; wire_next(&message, number, &value);)
        count++;
    return count;
}

bool wire_numbers(struct number_list list, void *numbers, size_t size, size_t *count)
{
    *count = 0;
    for (struct field field; wire_take(&list.message, &field) == WIRE_OK;) {
        if (field.number != list.number)
            continue;
        if (field.type != list.type && field.type != WIRE_BYTES)
            return false;
        for (; field.value.size > 0; ++*count) {
            uint64_t number;
            struct bytes taken;
            if (take_number(&field.value, list.type, &number, &taken) != WIRE_OK)
                return false;
            if (numbers)
                memcpy((char *)numbers + *count * size, &number, size);
        }
    }
    return true;
}
