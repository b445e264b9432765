#include "shm/message.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int ends[2];

static void connect_ends(void)
{
    cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
}

TestSuite(message, .init = connect_ends);

Test(message, fields_and_descriptors_arrive_at_any_length)
{
    static char text[1 << 20];
    const size_t lengths[] = {0, 16375, 16376, 16377, sizeof text - 1};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        struct message sent = {.header = {CALL_LIST, .id = i}};
        struct message got;
        memset(text, 'x', lengths[i]);
        text[lengths[i]] = '\0';
        message_put_text(&sent, text);
        message_put_number(&sent, 42);
        message_put_fd(&sent, open("/dev/null", O_RDONLY));
        cr_assert_eq(message_send(ends[0], &sent), 0);
        cr_assert_eq(message_receive(ends[1], SIZE_MAX / 2, &got), 0);
        cr_assert_eq(got.header.id, i);
        cr_assert_eq(strlen(message_text(&got)), lengths[i]);
        cr_assert_eq(message_number(&got), 42);
        cr_assert_not(got.broken);
        cr_assert_eq(got.fd_count, 1);
        cr_assert_eq(fcntl(got.fds[0], F_GETFD), FD_CLOEXEC);
        message_free(&sent);
        message_free(&got);
    }
}

Test(message, reading_past_the_end_breaks_it_harmlessly)
{
    struct message message = {0};
    message_put_number(&message, UINT64_MAX);
    cr_assert_str_eq(message_text(&message), "");
    cr_assert(message.broken);

    message.broken = false;
    cr_assert_eq(message_count(&message), 0);
    cr_assert(message.broken);
    cr_assert_eq(message_tensor(&message).shape.rank, 0);
    message_free(&message);
}

Test(message, a_length_that_lies_or_exceeds_the_limit_is_refused)
{
    struct message got;
    struct message_header lie = {CALL_LIST, .body_bytes = 100};
    cr_assert_eq(send(ends[0], &lie, sizeof lie, 0), sizeof lie);
    cr_assert_eq(message_receive(ends[1], 1000, &got), -EBADMSG);

    struct message sent = {0};
    message_put_text(&sent, "more than four bytes");
    cr_assert_eq(message_send(ends[0], &sent), 0);
    cr_assert_eq(message_receive(ends[1], 4, &got), -EBADMSG);
    message_free(&sent);

    cr_assert_eq(message_receive(ends[1], 4, &got), -EAGAIN);
    close(ends[0]);
    cr_assert_eq(message_receive(ends[1], 4, &got), -EPIPE);
}
