/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_PROTOCOL_H
#define SPILLWAY_PROTOCOL_H 1

/* What a backend and its frontends tell each other about a packet, in either
 * direction.  These are the data bits of the word in wire.h.
 *
 *     QUERY ------> frontend --PRE_ACTION--> backend ---> on its way
 *                       |                       |
 *                       | needs no state        | the pre-action says "ask"
 *                       v                       v
 *     backend <------VERDICT---- frontend <---STATE---- a port's own packets
 *
 * A STATE's data is a result from session.h. */

/* WIRE_STATE.  Stock's commit holds a fragment back until its whole datagram
 * has been committed, and with it what follows, such as a reject.  So for a
 * denied fragment, a frontend stops at the commit, and the backend asks for
 * the rest with this bit if the fragment comes through. */
#define STATE_AFTER_COMMIT   0x40

/* WIRE_PRE_ACTION.  Each part is 0, for "ask", unless the port's ACLs would do
 * exactly what it says and nothing more, such as log or reject.  The backend
 * also asks about any state not listed, and about blocked or labelled
 * sessions. */
#define PRE_NEW_MASK         0x03
#define PRE_NEW_DROP         0x01
#define PRE_NEW_PASS         0x02
#define PRE_NEW_OPEN         0x03   /* Open a session and pass. */
#define PRE_ESTABLISHED_PASS 0x04
#define PRE_REPLY_PASS       0x08
#define PRE_INVALID_DROP     0x10

/* WIRE_VERDICT. */
#define VERDICT_REQUEST_MASK 0x1f   /* A request from session.h, or 0. */
#define VERDICT_PASS         0x20
#define VERDICT_GENERATED    0x40   /* The ACLs made it: a reject. */
#define VERDICT_RESIDUE      0x80   /* A residue is in the request's place. */

/* OVN does not clear a packet's conntrack fields between a switch's ingress
 * and egress pipelines.  So where the latter skips conntrack (for a router or
 * localnet port, or a stateless ACL), its ACLs see the state of the sender's
 * session, if both run on one chassis.  A "residue" is those fields.  It is in
 * an outbound VERDICT, and is the data of a backend's inbound QUERY. */
#define RESIDUE_STATE_MASK 0x07     /* A session_state plus 1; 0 for none. */
#define RESIDUE_BLOCKED    0x08
#define RESIDUE_CONTEXT    0x10     /* The same bit as SESSION_LABEL. */

/* A related residue makes even a stateless ACL's packet visit conntrack.  This
 * bit says so in a PRE_ACTION, and the backend repeats it in the STATE. */
#define RESIDUE_WAS_RELATED 0x80

#endif /* spillway/offload/protocol.h */
