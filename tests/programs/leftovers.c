// Old pointers behind a short key and on a free list. Only the value of g_entry
// holds the 200 nodes. The 50 tags are a true list, though each begins with text.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node {
    struct node *previous, *next;
    char data[1000];
};
struct value {
    long references;
    void *content;
};
struct entry {
    char *key;
    struct value *value;
} *g_entry;
struct cursor {
    struct cursor *next;
    struct node *at;
} *g_free_cursors;
struct tag {
    char name[16];
    struct tag *next;
} *g_tags;

int main(void) {
    struct node **ends = calloc(2, sizeof *ends);
    ends[0] = ends[1] = calloc(1, sizeof **ends);
    for (int i = 1; i < 200; i++) {
        struct node *node = calloc(1, sizeof *node);
        node->previous = ends[1];
        ends[1] = ends[1]->next = node;
    }
    g_entry = calloc(1, sizeof *g_entry);
    g_entry->value = calloc(1, sizeof *g_entry->value);
    g_entry->value->content = ends;

    void *volatile *used = malloc(24);
    used[2] = ends[0];
    free((void *)used);
    g_entry->key = strdup("jobs");

    g_free_cursors = calloc(1, sizeof *g_free_cursors);
    g_free_cursors->at = ends[1];
    for (int i = 0; i < 50; i++) {
        struct tag *tag = calloc(1, sizeof *tag);
        strcpy(tag->name, "colour");
        tag->next = g_tags;
        g_tags = tag;
    }
    puts("ready");
    fflush(stdout);
    getchar();
    return 0;
}
