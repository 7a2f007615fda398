/* A profiled program's source files. Their paths come from that program, so a file is read only if the
 * process's owner could read it, and the owner of the saved profile too. */
#pragma once

#include "client/profile.h"

#define MAX_SOURCE_BYTES (16 << 20)

typedef struct {
    char *note;     /* Why the text is missing or may not be what ran; or NULL. */
    GString *text;  /* Empty if it is missing. */
    GArray *starts; /* guint: where each line begins. */
} Source;

/* Never fails: see `note`. */
Source *source_read(const Profile *profile, uint32_t process, const char *path);
void source_free(Source *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)

/* A printable copy of a line, counted from 1, with tabs expanded; NULL if there is no such line. */
char *source_line(const Source *source, uint32_t number);
