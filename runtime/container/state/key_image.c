#include "container/state/key_image.h"

#include <string.h>

_Static_assert(WINDOW_UNTRIED == 0 && WINDOW_PROVEN == 1 && WINDOW_SUSPECT == 2, "stored format");

void key_image_read(struct keyed_state *state, const struct runner *runner, uint32_t key_index,
                    char *image)
{
    keyed_state_read(state, runner, key_index, image + sizeof(struct key_image_header));
    const struct key *key = &state->store.keys[key_index];
    struct key_image_header header = {key->rows_sent, key->trust};
    memcpy(image, &header, sizeof header);
}

int key_image_write(struct keyed_state *state, const struct runner *runner, uint32_t key_index,
                    struct bytes image, struct error *error)
{
    struct key_image_header header;
    if (image.size != key_image_bytes(state))
        return fail(error, -EINVAL, "the state of key %u has %zu bytes, not %zu", key_index,
                    image.size, key_image_bytes(state));
    memcpy(&header, image.data, sizeof header);
    if (header.rows_sent > state->store.window_rows || header.trust > WINDOW_SUSPECT)
        return fail(error, -EINVAL, "the state of key %u is damaged", key_index);
    int status = keyed_state_write(state, runner, key_index,
                                   (const char *)image.data + sizeof header, error);
    if (status < 0)
        return status;
    struct key *key = &state->store.keys[key_index];
    key->rows_sent = header.rows_sent;
    key->trust = (enum window_trust)header.trust;
    key_save(&state->store, key);
    return 0;
}

bool key_is_fresh(struct keyed_state *state, const struct runner *runner, uint32_t key_index)
{
    struct key_store *store = &state->store;
    struct key *key = &store->keys[key_index];
    keyed_state_follow(state, runner);
    key_catch_up(store, key, runner);
    return !store->has_generator && key->step == 0 && key->rows_sent == 0 &&
           key->trust == WINDOW_UNTRIED && key->initial_for != STATES_ARE_OWN;
}

void key_reset_states(struct keyed_state *state, uint32_t key_index)
{
    struct key_store *store = &state->store;
    if (store->reset_bytes == 0)
        return;
    store->keys[key_index].state_epoch = store->state_epoch - 1;
    work_ahead_note_change(&state->work, &store->keys[key_index]);
}
