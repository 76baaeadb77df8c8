/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_COMPILER_H
#define SPILLWAY_COMPILER_H 1

/* Starts the thread that compiles views, unless it is running.  Call it from
 * the main thread, whose CPU affinity it inherits. */
void rules_compiler_start(void);

#endif /* spillway/rules/compiler.h */
