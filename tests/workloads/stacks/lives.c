/* Initializes and finalizes Python again and again, with a function of another name in each life. */
#include <Python.h>

int main(void) {
    for (int letter = 'a'; letter <= 'l'; letter++) {
        char script[128];
        snprintf(script, sizeof script, "def job_%c():\n    for i in range(1000000): pass\njob_%c()\n",
                 letter, letter);
        Py_Initialize();
        PyRun_SimpleString(script);
        Py_Finalize();
    }
    return 0;
}
