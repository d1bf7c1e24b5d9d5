// Structures of C that globals hold at exit. Each kind of block has a size of its own.
#include <stdlib.h>
#include <string.h>

typedef struct {
    char *name;
    long score[2];
} player;
struct link {
    struct link *next, *previous;
};
struct job {
    struct link link;
    char text[240];
};
struct message {
    struct message *next;
    char text[];
};
struct base {
    long kind;
    char *label;
};
struct derived {
    struct base base;
    long more[4];
};
struct left {
    long a[9];
};
struct right {
    double b[9];
};
struct hidden;

struct {
    player *players;
    long count;
    struct message *inbox[300];
    struct link jobs;
    struct base *base;
    union {
        struct left *left;
        struct right *right;
    } either;
    struct hidden *hidden;
    void *anything;
} g_game;
__thread struct left *t_left;

struct hidden *make_hidden(void);

int main(void) {
    g_game.count = 5;
    g_game.players = calloc(5, sizeof(player));
    for (int i = 0; i < 5; i++) g_game.players[i].name = strdup("secret");
    for (int i = 0; i < 300; i++) g_game.inbox[i] = calloc(1, sizeof(struct message) + 1000 + i);
    struct job *job = calloc(1, sizeof *job), *other = calloc(1, sizeof *other);
    job->link = (struct link){&other->link, &g_game.jobs};
    other->link = (struct link){&g_game.jobs, &job->link};
    g_game.jobs = (struct link){&job->link, &other->link};
    g_game.base = calloc(1, sizeof(struct derived));
    g_game.either.right = calloc(1, sizeof(struct right));
    g_game.hidden = make_hidden();
    g_game.anything = calloc(1, 88);
    t_left = calloc(1, sizeof *t_left);
    return 0;
}
