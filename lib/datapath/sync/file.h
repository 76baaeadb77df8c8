/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_FILE_H
#define SPILLWAY_FILE_H 1

/* Carries sessions over a planned restart, in a file in the run directory. */

void sync_file_save(void);
void sync_file_restore(void);

#endif /* spillway/sync/file.h */
