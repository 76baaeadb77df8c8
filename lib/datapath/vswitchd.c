/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/vswitchd.h"

#include "seq.h"
#include "spillway/offload/appctl.h"
#include "spillway/offload/monitor.h"
#include "spillway/offload/port.h"
#include "spillway/rules/compiler.h"
#include "spillway/rules/view.h"
#include "spillway/session/session.h"
#include "spillway/settings.h"
#include "spillway/sync/file.h"
#include "vswitch-idl.h"

void
spillway_init(void)
{
    offload_appctl_init();
}

void
spillway_configure(const struct ovsrec_open_vswitch *cfg)
{
    spillway_settings_update(&cfg->other_config);
    seq_change(offload_ports_seq());
    views_configure(smap_get_def(&cfg->other_config, "spillway-classifier",
                                 "auto"));
}

void
spillway_run(void)
{
    static bool restored;

    /* This comes before the first flow, and so before the first packet. */
    if (!restored && sessions_are_attached()) {
        restored = true;
        sync_file_restore();
    }
    if (!cmap_is_empty(&offload_ports)) {
        rules_compiler_start();
    }
    offload_monitor_run();
}

void
spillway_wait(void)
{
    offload_monitor_wait();
}

/* The report goes in the Datapath table, since a change there makes
 * ovn-controller recompute nothing. */
void
spillway_update_status(const struct ovsrec_open_vswitch *cfg)
{
    const char *report = offload_monitor_report();

    for (size_t i = 0; cfg && i < cfg->n_datapaths; i++) {
        const struct ovsrec_datapath *dp = cfg->value_datapaths[i];
        const char *old = smap_get(&dp->external_ids, OFFLOAD_REPORT_KEY);

        if (report && !strcmp(cfg->key_datapaths[i], "netdev")) {
            if (!nullable_string_is_equal(old, report)) {
                ovsrec_datapath_update_external_ids_setkey(
                    dp, OFFLOAD_REPORT_KEY, report);
            }
        } else if (old) {
            ovsrec_datapath_update_external_ids_delkey(dp, OFFLOAD_REPORT_KEY);
        }
    }
}

void
spillway_exit(void)
{
    sync_file_save();
}
