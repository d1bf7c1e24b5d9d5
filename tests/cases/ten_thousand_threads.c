// Ten thousand short threads, every second one detached, leave little shared memory behind.
// expect: site_short allocations=110000 allocated_bytes=10670000 live_count=10000
#include "case.h"
#include <semaphore.h>

MALLOC_SITE(site_short, 97)

// The emulator would take minutes, so there one thread does the work of fifty.
enum { SHARE = EMULATED ? 50 : 1 };

static sem_t done;

static void *run(void *unused) {
    REPEAT(10 * SHARE) free(site_short());
    REPEAT(SHARE) site_short();
    sem_post(&done);
    return unused;
}

int main(void) {
    sem_init(&done, 0, 0);
    REPEAT(5000 / SHARE) {
        pthread_detach(start_thread(run, NULL));
        in_thread(run);
        sem_wait(&done);
        sem_wait(&done);
    }
    CHECK(status_kib("RssShmem:") < 16 << 10);
}
