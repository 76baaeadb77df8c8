/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_ACL_OPTIONS_H
#define SPILLWAY_ACL_OPTIONS_H 1

/* Keys in a northbound ACL's options, and options of "ovn-nbctl acl-add". */
#define ACL_COUNT_SESSIONS "count-sessions"
#define ACL_REPLY_TO_SENDER "reply-to-sender"

#endif /* spillway/lib/acl-options.h */
