#include "backends/onnxruntime/encoder.h"

#include "base/checked.h"
#include "formats/onnx/wire.h"

#include <stdlib.h>
#include <string.h>

#define LARGEST_MESSAGE ((size_t)INT32_MAX)

/* A varint can be longer than it needs to be, so a length is filled in after its contents. */
#define LENGTH_BYTES 5

void encode_verbatim(struct encoder *encoder, const void *data, size_t size)
{
    if (!range_fits(encoder->size, size, LARGEST_MESSAGE))
        encoder->status = -EFBIG;
    if (encoder->status < 0 || size == 0)
        return;
    if (encoder->size + size > encoder->capacity) {
        size_t capacity = encoder->size + size + encoder->size / 2;
        uint8_t *larger = realloc(encoder->data, capacity);
        if (!larger) {
            encoder->status = -ENOMEM;
            return;
        }
        encoder->data = larger;
        encoder->capacity = capacity;
    }
    memcpy(encoder->data + encoder->size, data, size);
    encoder->size += size;
}

static void encode_varint(struct encoder *encoder, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        encode_verbatim(encoder, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    encode_verbatim(encoder, &(uint8_t){(uint8_t)value}, 1);
}

void encode_number(struct encoder *encoder, uint32_t field, uint64_t value)
{
    encode_varint(encoder, (uint64_t)field << 3 | WIRE_VARINT);
    encode_varint(encoder, value);
}

size_t encode_begin(struct encoder *encoder, uint32_t field)
{
    encode_varint(encoder, (uint64_t)field << 3 | WIRE_BYTES);
    encode_verbatim(encoder, (uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES);
    return encoder->size;
}

void encode_end(struct encoder *encoder, size_t begun)
{
    size_t length = encoder->size - begun;
    for (size_t left = LENGTH_BYTES; encoder->status == 0 && left > 0; left--, length >>= 7)
        encoder->data[begun - left] = (uint8_t)((length & 0x7f) | (left > 1 ? 0x80 : 0));
}

void encode_bytes(struct encoder *encoder, uint32_t field, const void *data, size_t size)
{
    size_t begun = encode_begin(encoder, field);
    encode_verbatim(encoder, data, size);
    encode_end(encoder, begun);
}

void encode_text(struct encoder *encoder, uint32_t field, const char *text)
{
    encode_bytes(encoder, field, text, strlen(text));
}

int encoder_finish(struct encoder *encoder, struct bytes *message, struct error *error)
{
    *message = (struct bytes){encoder->data, encoder->size};
    if (encoder->status == -EFBIG)
        return fail(error, -EFBIG, "with its weights, the model exceeds this backend's 2 GiB");
    return encoder->status < 0 ? fail_memory(error) : 0;
}
