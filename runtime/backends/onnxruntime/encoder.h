/* Writes protobuf messages. A failure is remembered, and encoder_finish() reports it. */
#pragma once

#include "base/source.h"

/* Zeroed, it is empty. */
struct encoder {
    uint8_t *data;
    size_t size;
    size_t capacity;
    int status;
};

/* Appends fields that are encoded already. */
void encode_verbatim(struct encoder *encoder, const void *data, size_t size);

void encode_number(struct encoder *encoder, uint32_t field, uint64_t value);
void encode_bytes(struct encoder *encoder, uint32_t field, const void *data, size_t size);
void encode_text(struct encoder *encoder, uint32_t field, const char *text);

/* Bracket the fields of a nested message. */
size_t encode_begin(struct encoder *encoder, uint32_t field);
void encode_end(struct encoder *encoder, size_t begun);

/* Hands over the memory, for bytes_free(), after a failure too. */
int encoder_finish(struct encoder *encoder, struct bytes *message, struct error *error);
