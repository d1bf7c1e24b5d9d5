// Classes and containers of C++ that globals hold at exit.
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace app {
struct Reader {
    virtual ~Reader() = default;
    std::string source = std::string(100, 'r');
};
struct Writer {
    virtual ~Writer() = default;
    std::vector<int> pending = std::vector<int>(50);
};
struct Pipe : Reader, Writer {};
struct Shared : virtual Reader {};
struct Wrapper {
    Reader first;
    long more[3];
};

template <int Kind> struct Item {
    char bytes[200 + Kind];
};
struct Session {
    std::weak_ptr<Session> self;
    std::unique_ptr<Item<0>> item = std::make_unique<Item<0>>();
};
struct Row {
    std::unique_ptr<Item<6>> cell = std::make_unique<Item<6>>();
};
struct Registry {
    std::map<int, std::unique_ptr<Item<1>>> sorted;
    std::unordered_map<std::string, std::unique_ptr<Item<2>>> hashed;
    std::list<std::unique_ptr<Item<3>>> listed;
    std::deque<std::unique_ptr<Item<4>>> queued;
    std::vector<std::shared_ptr<Session>> sessions;
    std::vector<Item<5> *> shrunk;
    std::vector<Writer> writers{3};
    Row *rows = new Row[3];
    std::unique_ptr<Row[]> owned_rows{new Row[2]};
    std::unique_ptr<Item<7>[]> plain{new Item<7>[2]()};
};
}  // namespace app

using namespace app;
Writer *g_writer;
void *g_untyped[2];
Registry *g_registry;

int main() {
    g_writer = new Pipe;
    g_untyped[0] = new Shared;
    g_untyped[1] = new Wrapper;
    Registry &all = *(g_registry = new Registry);
    for (int i = 0; i < 200; i++) {
        all.sorted[i] = std::make_unique<Item<1>>();
        all.hashed[std::to_string(i)] = std::make_unique<Item<2>>();
        all.listed.push_back(std::make_unique<Item<3>>());
        all.queued.push_back(std::make_unique<Item<4>>());
        all.sessions.push_back(std::make_shared<Session>());
        all.sessions.back()->self = all.sessions.back();
    }
    // The vector's spare room keeps a pointer to a block that is no item.
    all.shrunk = {new Item<5>, reinterpret_cast<Item<5> *>(new char[sizeof(Item<5>)])};
    all.shrunk.pop_back();
}
