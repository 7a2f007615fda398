/* Amounts and moments as people read them. */
#pragma once

#include "client/profile.h"

/* Returned by value, for use inside a call: printf("%s", quantity_duration(ns).text). */
typedef struct {
    char text[48];
} Quantity;

Quantity quantity_duration(int64_t ns); /* 840 ms, 3.21 s, 2.5 h */
Quantity quantity_bytes(int64_t bytes); /* 200.0 MiB */
Quantity quantity_share(double share);  /* 12.5% */
Quantity quantity_moment(int64_t us);   /* 2027-01-02 03:00:00, in local time */
/* A weight in the profile's unit: time, bytes or a plain count. */
Quantity quantity_weight(const Profile *profile, int64_t weight);
