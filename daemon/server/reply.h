/* Builds the lines that the daemon sends. Any thread. */
#pragma once

#include "daemon/history/block.h"
#include "daemon/history/record.h"

/* Takes over the object. */
GString *reply_line(json_t *object);
GString *reply_error_line(const GError *error);

/* An element of the `processes` reply. */
json_t *reply_process(const ProcessRecord *record, bool live, const Usage *usage, int64_t elapsed_us);

/* One profile. Functions, processes and contexts are added once each, by the caller's own bookkeeping, and
 * the calls return their indexes. */
typedef struct ProfileReply ProfileReply;

ProfileReply *profile_reply_new(void);
void profile_reply_free(ProfileReply *reply);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProfileReply, profile_reply_free)

uint32_t profile_reply_add_function(ProfileReply *reply, const Function *function);
uint32_t profile_reply_add_process(ProfileReply *reply, const ProcessInfo *process, int64_t started_us);
uint32_t profile_reply_add_context(ProfileReply *reply, uint32_t process, const Sample *thread);
/* The first `shared` frames are those of the stack before, and are not read. Returns the stack's node. */
uint32_t profile_reply_add_stack(ProfileReply *reply, const Frame *frames, size_t depth, size_t shared);
void profile_reply_add_sample(ProfileReply *reply, uint32_t node, uint32_t context, uint64_t count,
                              uint64_t value);

/* Roughly what the line will take. */
size_t profile_reply_bytes(const ProfileReply *reply);
/* Takes over `heading`, which has the reply's other fields. */
GString *profile_reply_line(const ProfileReply *reply, json_t *heading, bool packed);
