/* Does what its first argument says, so that tests can compare how a tab and a worker see it. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

extern char **environ;
static char block[1 << 16];
static void *volatile kept;

#define IS(word) (strcmp(argv[1], word) == 0)
#define SHOW(call) (errno = 0, printf("%s: %d", #call, (call) < 0), printf(" %d\n", errno))

static void put(const char *path, const char *mode, const char *text) {
    FILE *file = fopen(path, mode);
    if (!file) exit(9);
    fputs(text, file);
    fclose(file);
}

static void echo(int argc, char **argv) {
    for (int at = 0; at < argc; at++) printf("[%s]\n", argv[at]);
    for (char **each = environ; *each; each++)
        if (strstr(*each, "IDLEGRID_") != *each || strstr(*each, "_INDEX=")) puts(*each);
    for (int c; (c = getchar()) != EOF;) putchar(c);
    printf("%s %d%d%d\n", getcwd(block, sizeof block), isatty(0), isatty(1), isatty(2));
    fputs("to stderr\n", stderr);
}

static void files(void) {
    struct stat status;
    int file, names = 0;
    SHOW(mkdir("out/deep", 0777));
    SHOW(mkdir("out/deep", 0777));
    SHOW(mkdir("no/such", 0777));
    SHOW(open("absent", O_RDONLY));
    SHOW(open("../outside", O_RDONLY));
    SHOW(open("out", O_WRONLY));
    SHOW(open("data/in.txt", O_CREAT | O_EXCL | O_WRONLY, 0666));
    SHOW(write(open("data/in.txt", O_RDONLY), "x", 1));
    SHOW(read(file = open("out/sparse", O_CREAT | O_WRONLY, 0666), block, 1));
    SHOW(write(file, "0123456789", 10));
    SHOW(ftruncate(file, 2));
    SHOW(pwrite(file, "end", 3, 7));
    SHOW(rmdir("out"));
    put("data/changed.txt", "a", "more");
    put("draft", "w", "renamed");
    SHOW(rename("draft", "out/deep/final"));
    put("out/deep/.hidden", "w", "kept with its folder");
    put("out/.hidden", "w", "not matched");
    put("out/gone", "w", "deleted");
    SHOW(unlink("out/gone"));
    SHOW(stat("/out/sparse", &status));
    for (DIR *folder = opendir("out"); readdir(folder);) names++;
    printf("%d bytes, %d names\n", (int)status.st_size, names);
}

static int recurse(int depth) {
    static int (*volatile again)(int) = recurse;
    return again(depth + 1) * 3 + depth;
}

int main(int argc, char **argv) {
    if (IS("echo")) echo(argc, argv);
    if (IS("files")) files();
    if (IS("write")) put(argv[2], "w", argv[3]);
    if (IS("exit")) return atoi(argv[2]);
    if (IS("trap")) abort();
    if (IS("recurse")) return recurse(0);
    if (IS("sleep")) puts("asleep"), fflush(stdout), usleep(1e6 * atof(argv[2]));
    if (IS("spin")) for (puts("spinning"), fflush(stdout);;) kept = block;
    if (IS("allocate")) while ((kept = malloc(1 << 20))) {}
    if (IS("flood")) {
        int file = strcmp(argv[2], "-") ? open(argv[2], O_CREAT | O_WRONLY, 0666) : 1;
        for (int count = atoi(argv[3]); count > 0; count--) write(file, memset(block, count, sizeof block), sizeof block);
    }
    return 0;
}
