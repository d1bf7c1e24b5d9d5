// For each line of input, waits on a silent socket until its timeout.
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>

int main(void) {
    int ends[2];
    struct timeval timeout = {.tv_sec = 1};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 ||
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0)
        return 1;
    puts("ready");
    fflush(stdout);
    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        puts(recv(ends[0], line, 1, 0) < 0 && errno == EAGAIN ? "timed out" : "disturbed");
        fflush(stdout);
    }
    return 0;
}
