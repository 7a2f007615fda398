/* Puts a file into the program as a string. The compiler does not list that file among the object's
 * dependencies, so a make rule must. */
#pragma once

#define EMBED(name, path)                                          \
    __asm__(".pushsection .rodata\n.globl " #name "\n" #name ":\n" \
            ".incbin \"" path "\"\n.byte 0\n.popsection");
