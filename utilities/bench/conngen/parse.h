/* SPDX-License-Identifier: Apache-2.0 */

#ifndef CONNGEN_PARSE_H
#define CONNGEN_PARSE_H 1

/* Parses the command line and the jobs on standard input.  Both exit with a
 * message on bad input. */

#include <rte_ethdev.h>

#include "port.h"

struct player;
struct player_job;

void parse_options(int argc, char *argv[], struct port[RTE_MAX_ETHPORTS],
                   struct player *);
void parse_job(char *line, const struct player *, struct player_job *);

#endif /* parse.h */
