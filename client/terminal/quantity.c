/* Writes amounts and moments as text. */
#include "client/terminal/quantity.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

G_GNUC_PRINTF(1, 2) static Quantity quantity_of(const char *format, ...) {
    Quantity quantity;
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(quantity.text, sizeof quantity.text, format, arguments);
    va_end(arguments);
    return quantity;
}

Quantity quantity_duration(int64_t ns) {
    static const struct {
        const char *name;
        double ns, below;
    } UNITS[] = {{"µs", 1e3, 999.5}, {"ms", 1e6, 999.5}, {"s", 1e9, 600},
                 {"min", 60e9, 120}, {"h", 3600e9, 72},  {"d", 86400e9, INFINITY}};
    if (ns == 0)
        return quantity_of("0 s");
    size_t unit = 0;
    while (fabs((double)ns / UNITS[unit].ns) >= UNITS[unit].below)
        unit++;
    double amount = (double)ns / UNITS[unit].ns;
    int decimals = fabs(amount) < 9.995 ? 2 : fabs(amount) < 99.95 ? 1 : 0;
    return quantity_of("%.*f %s", decimals, amount, UNITS[unit].name);
}

Quantity quantity_bytes(int64_t bytes) {
    g_autofree char *size =
        g_format_size_full(bytes < 0 ? -(guint64)bytes : (guint64)bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autoptr(GString) text = g_string_new(size);
    g_string_replace(text, "\u00a0", " ", 1); /* GLib's no-break space would defeat grep and awk. */
    return quantity_of("%s%s", bytes < 0 ? "-" : "", text->str);
}

Quantity quantity_share(double share) {
    return quantity_of("%.1f%%", 100 * share);
}

Quantity quantity_moment(int64_t us) {
    Quantity quantity = {""};
    struct tm fields;
    if (localtime_r(&(time_t){us / G_USEC_PER_SEC}, &fields))
        (void)strftime(quantity.text, sizeof quantity.text, "%F %T", &fields);
    return quantity;
}

Quantity quantity_weight(const Profile *profile, int64_t weight) {
    if (!profile->has_values)
        return quantity_of("%" PRId64, weight);
    return profile->mode == MODE_MEMORY ? quantity_bytes(weight) : quantity_duration(weight);
}
