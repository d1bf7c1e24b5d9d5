// Threads are cancelled inside a new_handler. The unwinding crosses operator new, and the
// destructors that it runs allocate.
// expect: site_unwinding allocations=20 allocated_bytes=600 live_count=20 live_bytes=600
// expect: site_owned allocations=20 allocated_bytes=800 live_count=0 live_bytes=0
#include "case.h"
#include <new>

MALLOC_SITE(site_unwinding, 30)
MALLOC_SITE(site_owned, 40)

static volatile size_t huge = SIZE_MAX / 4;

struct Owner {
    void *block = site_owned();
    ~Owner() {
        free(block);
        site_unwinding();
    }
};

static void *run(void *) {
    Owner owner;
    return operator new(huge);
}

int main() {
    std::set_new_handler([] { pause(); });
    REPEAT(20) {
        pthread_t thread = start_thread(run, nullptr);
        CHECK(pthread_cancel(thread) == 0 && join_thread(thread) == PTHREAD_CANCELED);
    }
}
