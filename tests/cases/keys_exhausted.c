// Takes every thread-specific key before any library has started.
// expect: site_keyless allocations=200 allocated_bytes=3800 live_count=200 live_bytes=3800
#include "case.h"

MALLOC_SITE(site_keyless, 19)

static void take_all_keys(void) {
    for (pthread_key_t key; pthread_key_create(&key, NULL) == 0;) continue;
}

__attribute__((section(".preinit_array"), used)) static void (*preinit)(void) = take_all_keys;

static void *run(void *unused) {
    CHECK(site_keyless() && pthread_getspecific(0) == NULL);
    return unused;
}

int main(void) { REPEAT(200) in_thread(run); }
