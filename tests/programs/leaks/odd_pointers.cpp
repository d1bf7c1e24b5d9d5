// Holds blocks only by pointers with a tag, and by the ends of empty arrays. It loses a list of 10
// nodes of 64 bytes and an empty array of 8, and a block of 800 whose end is known.
#include <cstdint>
#include <cstdlib>
#include <string>

struct Node {
    uintptr_t next;
    long value[7];
};
struct alignas(32) Wide {
    ~Wide() { asm volatile(""); }
};
uintptr_t g_stack, *g_boxed;
std::string *g_rows[100];
Wide *g_wide;
volatile uintptr_t g_last;
char *volatile g_end;

// As a lock-free stack counts its changes.
__attribute__((noipa)) static uintptr_t make_list(uintptr_t length) {
    uintptr_t head = 0;
    for (uintptr_t i = 1; i <= length; i++) head = uintptr_t(new Node{head, {}}) | i << 48;
    return head;
}

__attribute__((noipa)) static std::string *make_row(size_t width) { return new std::string[width]; }

int main(int argc, char **) {
    g_stack = make_list(2000);
    // As an interpreter keeps pointers in the bits of a NaN, here in a large block with no others.
    g_boxed = new uintptr_t[1 << 18]();
    for (int i = 1; i < 4; i++) g_boxed[i << 16] = uintptr_t(malloc(24)) | ~uintptr_t(0) << 47;
    for (size_t i = 0; i < 100; i++) g_rows[i] = make_row(i % 4);
    g_wide = new Wide[argc - 1];

    g_last = make_list(10);
    g_last = uintptr_t(make_row(0));
    g_last = 0;
    g_end = static_cast<char *>(calloc(1, 800)) + 800;
}
