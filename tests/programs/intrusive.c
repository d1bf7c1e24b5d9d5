// Intrusive lists and tables, whose links name no container. It prints a line, and ends with its input.
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ring {
    struct ring *next, *previous;
};
struct chain {
    struct chain *next;
};
struct request {
    char *url;
    long times[6];
    struct ring queued;
};
typedef struct {
    long id;
    struct chain bucket;
    char *token;
    long counts[12];
} session;
struct timer {
    long due[20];
    struct ring slot;
};
// Nothing tells these two apart.
struct inbound {
    long from[30];
    struct chain link;
};
struct outbound {
    double to[30];
    struct chain link;
};

struct ring g_requests = {&g_requests, &g_requests};
struct chain **g_sessions;
struct ring *g_wheel;
struct chain *g_packets;
struct outbound g_last_sent;

static void append(struct ring *head, struct ring *link) {
    *link = (struct ring){head, head->previous};
    head->previous = head->previous->next = link;
}

static void *zeroed(size_t size) {
    void *block = calloc(1, size);
    if (!block) abort();
    return block;
}

int main(void) {
    g_sessions = zeroed(33 * sizeof *g_sessions);
    g_wheel = zeroed(64 * sizeof *g_wheel);
    for (int i = 0; i < 64; i++) g_wheel[i] = (struct ring){&g_wheel[i], &g_wheel[i]};
    for (int i = 0; i < 100; i++) {
        struct request *request = zeroed(sizeof *request);
        request->url = memset(zeroed(1000), 'u', 999);
        append(&g_requests, &request->queued);
        session *one = zeroed(sizeof *one);
        one->token = strdup("token");
        one->bucket.next = g_sessions[i % 33];
        g_sessions[i % 33] = &one->bucket;
        struct timer *timer = zeroed(sizeof *timer);
        append(&g_wheel[i % 64], &timer->slot);
    }
    struct inbound *packet = zeroed(sizeof *packet);
    g_packets = &packet->link;
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) continue;
    return 0;
}
