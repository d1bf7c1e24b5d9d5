// Holds a list of 60,000 messages of 1,000 bytes and has leaked 600 blocks of 24, until its input ends.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct message {
    struct message *next;
    char body[992];
};

struct message *g_backlog;
void *volatile g_latest;

int main(void) {
    for (int count = 0; count < 60000; count++) {
        if (count % 100 == 0) g_latest = calloc(1, 24);
        struct message *message = malloc(sizeof *message);
        if (!message) return 1;
        memset(message->body, 0, sizeof message->body);
        message->next = g_backlog;
        g_backlog = message;
    }
    g_latest = NULL;
    char line[16];
    if (write(1, line, snprintf(line, sizeof line, "%d\n", getpid())) < 0) return 1;
    while (read(0, line, sizeof line) > 0) {}
    return 0;
}
