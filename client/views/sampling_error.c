/* How far sampled figures may lie from the true ones, with 95% confidence. */
#include "client/views/statistics.h"

#include <math.h>

#define Z_95 1.96

bool has_sampling_error(const Profile *profile) {
    return profile->mode != MODE_MEMORY && !profile->unsampled;
}

double sampling_error(double share, int64_t samples) {
    double count = (double)samples, z_squared = Z_95 * Z_95;
    return Z_95 * sqrt(count * share * (1 - share) + z_squared / 4) / (count + z_squared);
}

double weight_error(const Tally *tally) {
    return tally->count ? Z_95 * (double)tally->weight / sqrt((double)tally->count) : 0;
}
