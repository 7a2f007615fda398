/* Scope clean-up for the C library's resources, in GLib's idiom. */
#pragma once

#include <glib.h>
#include <stdio.h>
#include <unistd.h>

/* A file descriptor, for g_auto(Descriptor). */
typedef int Descriptor;
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(Descriptor, close, -1)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)
