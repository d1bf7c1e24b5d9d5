// g_db holds the 200 pages through its pager's table. Two shorter paths lead to them: g_text looks
// into a pool, and the pool has a cursor on one page. Each block begins with its size.
#include <stdlib.h>

struct page {
    struct pager *pager;
    char data[4000];
};
struct pager {
    struct page **table;
};
struct file {
    struct pager *pager;
};
struct tree {
    struct file *file;
};
struct pool {
    struct page *cursor;
    char text[100];
};
struct db {
    struct pool *pool;
    struct tree *tree;
} *g_db;
char *g_text;

static void *sized(size_t *block, size_t size) {
    *block = size;
    return block + 1;
}
#define NEW(size) sized(calloc(1, (size) + sizeof(size_t)), size)

int main(void) {
    g_db = NEW(sizeof *g_db);
    g_db->pool = NEW(sizeof *g_db->pool);
    g_db->tree = NEW(sizeof *g_db->tree);
    g_db->tree->file = NEW(sizeof *g_db->tree->file);
    struct pager *pager = g_db->tree->file->pager = NEW(sizeof *pager);
    pager->table = NEW(200 * sizeof *pager->table);
    for (int i = 0; i < 200; i++) {
        pager->table[i] = NEW(sizeof **pager->table);
        pager->table[i]->pager = pager;
    }
    g_db->pool->cursor = pager->table[7];
    g_text = g_db->pool->text;
    return 0;
}
