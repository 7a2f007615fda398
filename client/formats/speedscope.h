/* speedscope's JSON format. */
#pragma once

#include "client/formats/formats.h"

FormatWriter speedscope_write;
