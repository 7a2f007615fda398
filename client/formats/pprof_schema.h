/* What pprof's reader and writer agree on: the fields of profile.proto, and where Smolder puts its own facts.
 */
#pragma once

#include "client/views/view.h"

// clang-format off
enum {
    PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION, PROFILE_STRING,
    PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD, PROFILE_COMMENT, PROFILE_DEFAULT_TYPE,
    FIELD_COUNT,
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum { ENTRY_ID = 1 }; /* Of a mapping, a location or a function. */
enum { MAPPING_FILE = 5, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_FILES, MAPPING_HAS_LINES };
enum { LOCATION_MAPPING = 2, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_NAME = 2, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_FIRST_LINE };
// clang-format on

/* Sample types. Memory that was not kept has types of its own, so that other tools do not add it to the
 * growth. Call counts are samples whose stack is the caller and the function. */
typedef enum {
    VALUE_SAMPLES,
    VALUE_CALLS,
    VALUE_PRIMITIVE_CALLS,
    VALUE_TRANSIENT,
    VALUE_RELEASED,
    VALUE_WEIGHT, /* Named after the mode. */
    VALUE_COUNT,
} ValueType;
static const char *const VALUE_NAMES[VALUE_WEIGHT] = {"samples", "calls", "primitive_calls", "transient",
                                                      "released"};

typedef enum {
    KEY_PID,
    KEY_UID,
    KEY_GID,
    KEY_STARTED,
    KEY_THREAD_ID,
    KEY_PROCESS,
    KEY_SERVICE,
    KEY_UNIT,
    KEY_CONTAINER,
    KEY_POD,
    KEY_PYTHON,
    KEY_THREAD_NAME,
    KEY_STATE,
    KEY_SYSTEM_CALL,
    KEY_FIRST_FLAG, /* One for each bit of SampleFlags, with the text "true". */
    KEY_COUNT = KEY_FIRST_FLAG + 4,
} LabelKey;
static const char *const KEY_NAMES[KEY_COUNT] = {
    "pid",     "uid",         "gid",       "started_us", "thread_id", "process",
    "service", "unit",        "container", "pod",        "python",    "thread_name",
    "state",   "system_call", "gil",       "collecting", "transient", "released"};

/* A mapping is named after its object, behind `[KIND]/` unless that alone reads as native. */
#define KIND_PREFIX_FORMAT "[%s]"

/* pprof keeps comments that begin with # to itself. */
#define COMMENT_TITLE "#smolder title "
#define COMMENT_GAP "#smolder gap "
#define COMMENT_UNSAMPLED "#smolder unsampled"
