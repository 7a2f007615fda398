/* Posts to Pyroscope's push API, and says what the answer means for the profile. */
#pragma once

#include "include/errors.h"

#include <stdint.h>

#define MAX_RETRY_AFTER_SECONDS 900
#define MAX_REASON_CHARACTERS 400

/* All but `url` and `timeout_us` may be NULL. */
typedef struct {
    char *url, *proxy, *ca_file, *tenant;
    char *token_file, *basic_auth_file; /* Read for each request, so that they can be rotated. */
    gboolean cleartext_credentials;
    int64_t timeout_us;
} SenderSettings;

typedef enum {
    DELIVERY_ACCEPTED,
    DELIVERY_REFUSED, /* This profile will never be taken. */
    DELIVERY_FAILED,  /* Nothing is wrong with the profile: the server or the way to it is at fault. */
    DELIVERY_UNCLEAR, /* Either of the last two. */
} DeliveryOutcome;

typedef struct {
    DeliveryOutcome outcome;
    int64_t retry_after_us;                     /* 0 unless the server asks for a pause. */
    char reason[4 * MAX_REASON_CHARACTERS + 1]; /* Printable, and free of credentials. */
} Delivery;

typedef struct Sender Sender;

/* Checks the settings, which must outlive the sender. */
Sender *sender_new(const SenderSettings *settings, GError **error);
void sender_free(Sender *sender);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sender, sender_free)

Delivery sender_post(Sender *sender, GBytes *request);
