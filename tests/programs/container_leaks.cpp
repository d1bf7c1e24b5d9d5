// Standard containers, of which some are held by globals and some are lost in various ways.
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#define APART __attribute__((noipa))

struct Session {
    std::string user = std::string(100, 'u');
    std::vector<int> history = std::vector<int>(50);
    std::function<void()> on_close;
};

struct Cache {
    std::list<std::shared_ptr<Session>> recent;
    std::unordered_map<int, std::shared_ptr<Session>> by_id;
};

Cache *g_cache;
char *g_successor;
std::map<int, std::string> *g_names;

APART static void keep() {
    g_cache = new Cache;
    g_names = new std::map<int, std::string>;
    for (int id = 0; id < 2000; id++) {
        g_cache->recent.push_back(std::make_shared<Session>());
        g_cache->by_id[id] = g_cache->recent.back();
        g_names->emplace(id, std::string(200, 'n'));
    }
}

APART static void lose_map() {
    auto *volatile map = new std::map<int, std::string>;
    for (int i = 0; i < 100; i++) map->emplace(i, std::string(40 + i, 'm'));
}

APART static void lose_deque() {
    auto *volatile deque = new std::deque<std::vector<char>>;
    for (int i = 0; i < 100; i++) deque->emplace_back(i + 1);
}

APART static void lose_by_callback() {
    auto session = std::make_shared<Session>();
    session->on_close = [session] {};
}

APART static void lose_by_exception() {
    char *volatile buffer = new char[777]();
    if (buffer) throw 1;
    delete[] buffer;
}

APART static void lose_short_string() { [[maybe_unused]] auto *volatile text = new std::string("short"); }

// The new block takes the place of the freed one, and never overwrites its pointer.
APART static void lose_by_freeing_the_owner() {
    char **volatile owner = new char *[11];
    owner[10] = new char[555]();
    asm volatile("" : : : "memory");
    delete[] owner;
    g_successor = new char[11 * sizeof(char *)];
}

int main() {
    keep();
    lose_map();
    std::thread(lose_deque).join();
    for (int i = 0; i < 10; i++) lose_by_callback();
    try {
        lose_by_exception();
    } catch (int) {
    }
    lose_short_string();
    lose_by_freeing_the_owner();
}
