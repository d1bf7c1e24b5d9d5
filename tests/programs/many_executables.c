// Stands for a build or test loop. For each line of input, `FIRST COUNT ARGUMENT`, it writes COUNT
// copies of a program with the build ids from FIRST on. It runs each, deletes it, and then answers.
// Usage: many_executables PROGRAM
#include "../cases/case.h"

static char image[16 << 20];

int main(int argc, char **argv) {
    CHECK(argc == 2);
    const long size = read(open(argv[1], O_RDONLY), image, sizeof image);
    char *note = memmem(image, size, "\3\0\0\0GNU\0", 8), argument[32];
    CHECK(note);
    dprintf(1, "ok\n");
    for (int first, count; scanf("%d %d %31s", &first, &count, argument) == 3; dprintf(1, "ok\n")) {
        for (int id = first; id < first + count; id++) {
            memcpy(note + 8, &id, sizeof id);
            const int copy = open("conftest", O_WRONLY | O_CREAT | O_EXCL, 0755);
            CHECK(write(copy, image, size) == size && !close(copy));
            const pid_t child = fork();
            if (!child) execl("./conftest", "conftest", argument, NULL), _exit(1);
            int status;
            CHECK(waitpid(child, &status, 0) == child && !status && !unlink("conftest"));
        }
    }
}
