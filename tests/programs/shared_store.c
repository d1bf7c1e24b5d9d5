// A broker's messages. db.store lists all 420, but a queue owns 200 of 2,000 bytes and a tree owns
// 200 of 200 bytes. The tree also has 50 of the queue's. Nothing but the list has the last 20.
#include <stdlib.h>

struct message {
    struct message *next, *previous;
    char *payload;
};
struct queued {
    struct queued *next;
    struct message *message;
};
struct client {
    struct queued *queue, *tail;
};
struct topic {
    struct topic *left, *right;
    struct message *message;
};
struct {
    struct message *store;
    struct topic *retained;
    struct client *client;
} db;

__attribute__((noinline)) static struct message *publish(size_t size) {
    struct message *message = calloc(1, sizeof *message);
    message->payload = calloc(1, size);
    message->next = db.store;
    if (db.store) db.store->previous = message;
    return db.store = message;
}

__attribute__((noinline)) static void enqueue(struct message *message) {
    struct queued *queued = calloc(1, sizeof *queued);
    queued->message = message;
    *(db.client->tail ? &db.client->tail->next : &db.client->queue) = queued;
    db.client->tail = queued;
}

__attribute__((noinline)) static void retain(struct message *message) {
    struct topic **place = &db.retained;
    while (*place) place = rand() & 1 ? &(*place)->left : &(*place)->right;
    *place = calloc(1, sizeof **place);
    (*place)->message = message;
}

int main(void) {
    db.client = calloc(1, sizeof *db.client);
    for (int i = 0; i < 420; i++) {
        int is_unowned = i % 21 == 10, turn = i - (i + 10) / 21;
        struct message *message = publish(is_unowned ? 3000 : turn % 2 ? 200 : 2000);
        if (!is_unowned && turn % 2 == 0) enqueue(message);
        if (!is_unowned && (turn % 2 == 1 || turn % 8 == 0)) retain(message);
    }
    return 0;
}
