#include "formats/onnx/reader.h"

#include "base/checked.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

struct scratch {
    struct scratch *previous;
    max_align_t memory[];
};

void *reader_allocate(struct reader *reader, size_t count, size_t size)
{
    struct scratch *scratch = NULL;
    if (checked_multiply(count, size, &size) && checked_add(size, sizeof *scratch, &size) &&
        memory_check(size, NULL) == 0)
        scratch = calloc(1, size);
    if (!scratch) {
        reader->out_of_memory = true;
        return NULL;
    }
    scratch->previous = reader->scratch;
    reader->scratch = scratch;
    return scratch->memory;
}

void reader_release(struct reader *reader, const struct scratch *mark)
{
    while (reader->scratch != mark) {
        struct scratch *last = reader->scratch;
        reader->scratch = last->previous;
        free(last);
    }
}

static void *allocate_for_protobuf(void *reader, size_t size)
{
    return reader_allocate(reader, 1, size);
}

static void free_with_the_rest(void *reader, void *memory)
{
    (void)reader;
    (void)memory;
}

/* Copies the fields that the schema has to `to`, unless that is NULL, and gives their size. */
static bool gather_small_fields(const ProtobufCMessageDescriptor *descriptor, struct bytes message,
                                uint8_t *to, size_t *size)
{
    for (*size = 0; message.size > 0;) {
        const uint8_t *start = message.data;
        struct field field;
        if (wire_take(&message, &field) != WIRE_OK)
            return false;
        if (!protobuf_c_message_descriptor_get_field(descriptor, field.number))
            continue;
        if (to)
            memcpy(to + *size, start, message.data - start);
        *size += message.data - start;
    }
    return true;
}

void *reader_unpack(struct reader *reader, const ProtobufCMessageDescriptor *descriptor,
                    struct bytes message)
{
    size_t size;
    if (!gather_small_fields(descriptor, message, NULL, &size))
        return NULL;
    uint8_t *small_fields = reader_allocate(reader, 1, size);
    if (!small_fields)
        return NULL;
    gather_small_fields(descriptor, message, small_fields, &size);
    ProtobufCAllocator allocator = {allocate_for_protobuf, free_with_the_rest, reader};
    return protobuf_c_message_unpack(descriptor, &allocator, size, small_fields);
}

int reader_failure(struct reader *reader, const char *what)
{
    if (reader->out_of_memory)
        return fail_memory(reader->error);
    return fail(reader->error, -EINVAL,
                "the ONNX file is damaged: %s cannot be decoded; copy or export it again", what);
}

int reader_expand(struct reader *reader, size_t bytes)
{
    if (!range_fits(reader->expanded_bytes, bytes, EXPANSION_LIMIT))
        return fail(reader->error, -ENOSPC,
                    "functions and sparse tensors expand beyond the limit of %s",
                    size_text(EXPANSION_LIMIT).text);
    reader->expanded_bytes += bytes;
    return 0;
}

const char *canonical_domain(const char *domain)
{
    return strcmp(domain, "ai.onnx") == 0 ? DOMAIN_ONNX : domain;
}
