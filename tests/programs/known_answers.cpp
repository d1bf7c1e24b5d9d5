// One site per allocation function, a peak that lasts an instant, and threads with names.
#include <malloc.h>
#include <sys/prctl.h>

#include <new>

#include "../cases/case.h"

// Each allocates three blocks, and frees two.
#define HOOK(name, allocate, release)              \
    SITE void *by_##name() { return allocate; }    \
    static void use_##name() {                     \
        REPEAT(3) {                                \
            void *block = by_##name();             \
            if (turn) release(block);              \
        }                                          \
    }

static void *aligned(size_t size) {
    void *block;
    return posix_memalign(&block, 64, size) ? nullptr : block;
}
static void delete_aligned(void *block) { operator delete(block, std::align_val_t{64}); }
static void *volatile nothing;

HOOK(malloc, malloc(101), free)
HOOK(calloc, calloc(2, 51), free)
HOOK(realloc, realloc(nothing, 103), free)
HOOK(reallocarray, reallocarray(nothing, 4, 26), free)
HOOK(posix_memalign, aligned(105), free)
HOOK(aligned_alloc, aligned_alloc(64, 128), free)
HOOK(memalign, memalign(64, 107), free)
HOOK(valloc, valloc(108), free)
HOOK(new, operator new(110), operator delete)
HOOK(new_array, operator new[](111), operator delete[])
HOOK(new_nothrow, operator new(112, std::nothrow), operator delete)
HOOK(new_aligned, operator new(113, std::align_val_t{64}), delete_aligned)

MALLOC_SITE(site_before_peak, 3000000)
MALLOC_SITE(site_under_peak, 1000000)
MALLOC_SITE(site_on_peak, 2500000)
MALLOC_SITE(site_after_peak, 3400000)
MALLOC_SITE(site_threaded, 50)

static void make_peak() {
    free(site_before_peak());
    void *under = site_under_peak();
    free(site_on_peak());
    free(under);
    free(site_after_peak());
}

static pthread_barrier_t named;

static void *names_itself(void *) {
    prctl(PR_SET_NAME, "first name");
    REPEAT(5) site_threaded();
    pthread_setname_np(pthread_self(), "second name");
    REPEAT(7) site_threaded();
    return nullptr;
}

static void *is_named(void *) {
    site_threaded();
    REPEAT(2) pthread_barrier_wait(&named);
    REPEAT(11) site_threaded();
    return nullptr;
}

// With an argument, it checks that malloc's blocks belong to the allocator that has this function.
int main(int argc, char **argv) {
    use_malloc(), use_calloc(), use_realloc(), use_reallocarray(), use_posix_memalign();
    use_aligned_alloc(), use_memalign(), use_valloc();
    use_new(), use_new_array(), use_new_nothrow(), use_new_aligned();
    make_peak();
    in_thread(names_itself);
    pthread_barrier_init(&named, nullptr, 2);
    pthread_t thread = start_thread(is_named, nullptr);
    pthread_barrier_wait(&named);
    pthread_setname_np(thread, "given name");
    pthread_barrier_wait(&named);
    join_thread(thread);
    if (argc == 1) return 0;
    // glibc would round these up to 104 bytes.
    auto usable = (size_t(*)(void *))dlsym(RTLD_DEFAULT, argv[1]);
    CHECK(usable && usable(malloc(100)) == 112 && usable(operator new(100)) == 112);
}
