// What is awkward to show: 2,100 small sites, 16,384 stacks of one more, 44 children, a long
// template name that holds 20 MiB. It answers "ok" and waits for a line.
#include <cstdlib>
#include <map>
#include <string>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

void *volatile g_block;

namespace warehouse_management::inventory_reconciliation {
template <class Key, class Value> struct LeastRecentlyUsedShelfIndex {
    static void restock() { g_block = new char[20 << 20]; }
};
}  // namespace warehouse_management::inventory_reconciliation

void branch(int depth) {
    if (depth == 0) return free(malloc(8));
    branch(depth - 1);
    branch(depth - 1);
}

// small_sites() is generated, as each site needs a line of its own.
#include "small_sites.h"

int main() {
    using Stock = std::map<std::string, std::vector<std::pair<std::string, long>>>;
    warehouse_management::inventory_reconciliation::LeastRecentlyUsedShelfIndex<Stock, Stock>::restock();
    small_sites();
    branch(14);
    for (int child = 0; child < 44; child++) {
        if (fork() == 0) g_block = malloc(1000 + child), _exit(0);
        wait(nullptr);
    }
    char line[16];
    if (write(1, "ok\n", 3) != 3 || read(0, line, sizeof line) < 0) return 1;
    return 0;
}
