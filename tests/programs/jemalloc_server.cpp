// A service whose sessions are all older than an attach. It waits for a line of input.
#include <cstdio>
#include <map>
#include <string>

struct Server {
    std::map<int, std::string> sessions;
};

Server *g_server = new Server;

int main() {
    for (int i = 0; i < 5000; i++) g_server->sessions[i] = std::string(1000, 's');
    std::puts("ready");
    return std::fflush(stdout) != 0 || std::getchar() < 0;
}
