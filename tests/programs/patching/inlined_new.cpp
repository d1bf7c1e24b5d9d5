// An operator new that `site_inlined` has a copy of. Its state has the storage class STATE, and is
// reached through an index. With -DAPART nothing has a copy, and `reset` and `used` are none.
#include <cstddef>
#include <new>

static char pool[8][1 << 16] __attribute__((aligned(16)));
STATE size_t offsets[8];

#ifdef APART
__attribute__((noipa))
#else
__attribute__((always_inline, used)) inline
#endif
void *operator new(size_t size) {
    size_t class_ = size / 16 % 8;
    return &pool[class_][offsets[class_] += 16 * (class_ + 1)];
}
void *volatile kept;
void operator delete(void *block) noexcept { kept = block; }

__attribute__((noipa)) static void reset(int class_) { offsets[class_] = 0; }
__attribute__((noipa)) static size_t used(int class_) { return offsets[class_]; }
__attribute__((noipa)) static void site_inlined(size_t size) { kept = operator new(size); }

int main() {
    reset(2), site_inlined(40);
    return used(2) != 48;
}
