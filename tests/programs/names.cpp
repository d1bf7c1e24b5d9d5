// C++ functions of each kind. Every one makes as many blocks as its comment says.
#include <cstdlib>
#include <string>

void *volatile g_last;

namespace shop {
template <typename Item, int Count> struct Shelf {
    [[gnu::noipa]] void fill() {
        for (int i = 0; i < Count; i++) g_last = new Item;  // 2
    }
};

struct Till {
    [[gnu::noipa]] Till() {
        for (int i = 0; i < 3; i++) g_last = malloc(8);  // 3
    }
    [[gnu::always_inline]] void operator+=(int count) {
        for (int i = 0; i < count; i++) g_last = malloc(8);  // 4
    }
    [[gnu::noipa]] std::string receipt() {
        return std::string(100, 'x');  // 1
    }
};

namespace {
[[gnu::always_inline]] inline void hidden() {
    for (int i = 0; i < 5; i++) g_last = malloc(8);  // 5
}
}  // namespace

[[gnu::noipa]] void open(int, const char *) {
    Till till;
    till += 4;
    hidden();
    till.receipt();
}
}  // namespace shop

int main() {
    shop::Shelf<long, 2>().fill();
    shop::open(0, nullptr);
    return 0;
}
