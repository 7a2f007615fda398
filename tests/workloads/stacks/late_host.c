/* Works for a while as a plain C program, then loads the libpython that it is given and runs it. */
#include <dlfcn.h>
#include <time.h>

int main(int argc, char **argv) {
    while (clock() < CLOCKS_PER_SEC / 20)
        continue;
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    int (*run)(int, char **) = library ? dlsym(library, "Py_BytesMain") : 0;
    return run ? run(argc - 1, argv + 1) : 1;
}
