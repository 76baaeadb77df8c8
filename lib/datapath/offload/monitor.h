/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_MONITOR_H
#define SPILLWAY_MONITOR_H 1

/* What the main thread does for the ports of which this chassis is backend:
 * it finds out which frontends are there, and copies sessions to an heir. */

/* Where in the Datapath table's external_ids the report goes. */
#define OFFLOAD_REPORT_KEY "spillway-frontends"

void offload_monitor_run(void);
void offload_monitor_wait(void);
const char *offload_monitor_report(void);

#endif /* spillway/offload/monitor.h */
