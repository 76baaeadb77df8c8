/* SPDX-License-Identifier: Apache-2.0 */

#include "script.h"

#include <string.h>

#include <rte_common.h>
#include <rte_tcp.h>

enum {
    SYN = RTE_TCP_SYN_FLAG,
    ACK = RTE_TCP_ACK_FLAG,
    PSH = RTE_TCP_PSH_FLAG,
    FIN = RTE_TCP_FIN_FLAG,
};

static const struct script scripts[] = {
    { .name = "connect", .n_steps = 6,
      .tcp_flags = { SYN, SYN | ACK, ACK, FIN | ACK, FIN | ACK, ACK } },
    { .name = "open", .n_steps = 3, .tcp_flags = { SYN, SYN | ACK, ACK } },
    { .name = "exchange", .has_payload = true, .n_steps = 2,
      .tcp_flags = { PSH | ACK, PSH | ACK } },

    { .name = "connect", .udp = true, .has_payload = true, .n_steps = 2 },
    { .name = "open", .udp = true, .has_payload = true, .n_steps = 3 },
    { .name = "exchange", .udp = true, .has_payload = true, .n_steps = 2 },
};

/* Returns the TCP or UDP script called 'name', or NULL if there is none. */
const struct script *
script_find(const char *name, bool udp)
{
    for (size_t i = 0; i < RTE_DIM(scripts); i++) {
        if (scripts[i].udp == udp && !strcmp(scripts[i].name, name)) {
            return &scripts[i];
        }
    }
    return NULL;
}
