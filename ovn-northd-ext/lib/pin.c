/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/lib/pin.h"

#include "lib/ovn-util.h"
#include "openvswitch/dynamic-string.h"
#include "packets.h"
#include "util.h"

#define N_FIELDS 5

static const struct {
    const char *name;
    uint8_t number;
} protocols[] = {
    { "tcp", IPPROTO_TCP },
    { "udp", IPPROTO_UDP },
    { "sctp", IPPROTO_SCTP },
};

static char *
parse_fields(const char *s, char *fields[N_FIELDS], struct offload_pin *pin)
{
    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
        if (!strcmp(fields[0], protocols[i].name)) {
            pin->proto = protocols[i].number;
        }
    }
    if (!pin->proto) {
        return xasprintf("%s: protocol \"%s\" is not tcp, udp or sctp",
                         s, fields[0]);
    }

    for (size_t i = 0; i < 2; i++) {
        const char *address = fields[1 + 2 * i];
        const char *port = fields[2 + 2 * i];
        unsigned int number;

        if (!ip46_parse(address, &pin->addr[i])) {
            return xasprintf("%s: \"%s\" is not an IP address", s, address);
        }
        if (!str_to_uint(port, 10, &number) || !number
            || number > UINT16_MAX) {
            return xasprintf("%s: \"%s\" is not a port from 1 to 65535",
                             s, port);
        }
        pin->port[i] = number;
    }

    if (IN6_IS_ADDR_V4MAPPED(&pin->addr[0])
        != IN6_IS_ADDR_V4MAPPED(&pin->addr[1])) {
        return xasprintf("%s: one address is IPv4 and the other IPv6", s);
    }
    return NULL;
}

/* Parses 's' into '*pin'.  Returns NULL, or an error that the caller must
 * free. */
char *
offload_pin_parse(const char *s, struct offload_pin *pin)
{
    char *copy = xstrdup(s);
    char *rest = copy;
    char *fields[N_FIELDS];

    for (size_t i = 0; i < N_FIELDS; i++) {
        fields[i] = strsep(&rest, ",");
    }

    memset(pin, 0, sizeof *pin);
    char *error = (fields[N_FIELDS - 1] && !rest
                   ? parse_fields(s, fields, pin)
                   : xasprintf("%s: a flow is PROTO,IP,PORT,IP,PORT", s));
    free(copy);
    return error;
}

/* Stores in '*normalp' the one spelling that all ways of writing the flow 's'
 * share, and returns NULL; or returns an error.  The caller must free
 * either. */
char *
offload_pin_normalize(const char *s, char **normalp)
{
    struct offload_pin pin;

    *normalp = NULL;
    char *error = offload_pin_parse(s, &pin);
    if (error) {
        return error;
    }

    int order = memcmp(&pin.addr[0], &pin.addr[1], sizeof pin.addr[0]);
    bool swap = order ? order > 0 : pin.port[0] > pin.port[1];
    struct ds normal = DS_EMPTY_INITIALIZER;

    ds_put_buffer(&normal, s, strcspn(s, ","));
    for (size_t i = 0; i < 2; i++) {
        ds_put_char(&normal, ',');
        ipv6_format_mapped(&pin.addr[i ^ swap], &normal);
        ds_put_format(&normal, ",%"PRIu16, pin.port[i ^ swap]);
    }
    *normalp = ds_steal_cstr(&normal);
    return NULL;
}
