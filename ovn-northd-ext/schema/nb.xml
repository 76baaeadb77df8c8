<?xml version="1.0" encoding="utf-8"?>
<!-- SPDX-License-Identifier: Apache-2.0 -->
<database>
  <table name="NB_Global">
    <group title="Offload Timers">
      <p>
        These govern the ports of the <ref table="Offload_Policy"/> table.  All
        are in milliseconds, and start again when <code>ovn-northd</code> does.
      </p>

      <column name="options" key="spillway-ready-ms"
              type='{"type": "integer", "minInteger": 0}'>
        How long to wait for a new frontend before going on without it.  The
        default is 2000.
      </column>

      <column name="options" key="spillway-stage-ms"
              type='{"type": "integer", "minInteger": 0}'>
        How long a port may be <code>preparing</code>, or wait for its backend
        to acknowledge <code>dual-running</code>, before the attempt is given
        up.  The default is 30000.
      </column>

      <column name="options" key="spillway-retry-ms"
              type='{"type": "integer", "minInteger": 0}'>
        The pause after an attempt is given up.  It doubles with each failure,
        up to 64 times this value, and ends early if the backend or the usable
        members change.  The default is 5000.
      </column>

      <column name="options" key="spillway-down-ms"
              type='{"type": "integer", "minInteger": 0}'>
        How long a frontend must be reported down before it is replaced.  The
        default is 3000.
      </column>

      <column name="options" key="spillway-shun-ms"
              type='{"type": "integer", "minInteger": 0}'>
        How long a frontend that failed a port is that port's last choice.  The
        default is 60000.
      </column>

      <column name="options" key="spillway-retire-ms"
              type='{"type": "integer", "minInteger": 0}'>
        How long a former frontend goes on serving senders that lag.  The
        default is 10000.
      </column>
    </group>
  </table>

  <table name="Offload_Pool" title="Chassis that may serve as frontends">
    <p>
      A member is usable for a port if it is registered, can offload, is not
      drained, is not the port's own chassis, has a Geneve encapsulation and
      has the same transport zones and <code>ovn-is-interconn</code> setting as
      the port's chassis.
    </p>

    <column name="name">
      The pool's name.
    </column>

    <column name="chassis">
      The names of the members.  They need not exist in the southbound
      database.
    </column>

    <column name="external_ids">
      See <em>External IDs</em> at the beginning of this document.
    </column>
  </table>

  <table name="Offload_Policy" title="A request to offload a port">
    <p>
      Asks that a port's ACLs be evaluated on <dfn>frontends</dfn> from a pool,
      while its own chassis, the <dfn>backend</dfn>, keeps only its sessions.
      Deleting the row brings the port back to the stock path.
      <ref table="Offload_Status"/> has the outcome.
    </p>

    <p>
      A port keeps its frontends where it can.  New ones come from the
      backend's rack first, except that two or more span two racks if the pool
      allows.  Among equals, the member that serves the fewest ports is chosen.
    </p>

    <column name="port">
      The port.  <code>ovn-northd</code> deletes a row that has none.  Of
      several rows for one port, only the one with the lowest UUID counts.
    </column>

    <column name="pool">
      Where the frontends come from.
    </column>

    <column name="mode">
      With <code>always</code>, the default, the port is offloaded whenever it
      can be.  With <code>auto</code> the decision is a scheduler's, and
      <code>ovn-northd</code> leaves the port local.
    </column>

    <column name="frontends">
      How many frontends to use, if the pool has that many.  The default is 4.
    </column>

    <column name="pins">
      Flows that each get a frontend of their own, written as for
      <code>lsp-pin-offload</code> in <code>ovn-nbctl</code>(8).
    </column>

    <column name="seed">
      The seed of the hash that spreads flows over the frontends.
    </column>

    <column name="external_ids">
      See <em>External IDs</em> at the beginning of this document.
    </column>
  </table>

  <table name="Offload_Status" title="How far a port is offloaded">
    <p>
      <code>ovn-northd</code> keeps a row for each port that has an
      <ref table="Offload_Policy"/> or is still falling back.  Any other port
      is local.  Use <ref table="Offload_Barrier"/> to be sure that a row is up
      to date.
    </p>

    <column name="logical_port">
      The port's name.
    </column>

    <column name="policy">
      The policy in force.
    </column>

    <column name="state">
      <dl>
        <dt><code>local</code></dt>
        <dd>
          The port is on the stock path: it is not bound, its pool has no
          usable member, its frontends do not answer, or its mode is
          <code>auto</code>.
        </dd>

        <dt><code>preparing</code></dt>
        <dd>The frontends are loading the port's rules.</dd>

        <dt><code>dual-running</code></dt>
        <dd>
          Traffic goes through the frontends, and the backend still has the
          ACLs.
        </dd>

        <dt><code>offloaded</code></dt>
        <dd>The backend has dropped the ACLs.</dd>

        <dt><code>falling-back</code></dt>
        <dd>The backend has yet to confirm that it has the ACLs again.</dd>

        <dt><code>refused</code></dt>
        <dd>
          <p>
            The port is on the stock path, because offloading it could change
            what happens to its packets.  It is offloaded once the cause goes.
            The causes are:
          </p>

          <ul>
            <li>Its chassis cannot offload, or has no Geneve encapsulation.</li>
            <li>IPsec is on.</li>
            <li>It is not a VM port.</li>
            <li>Its switch has a load balancer.</li>
            <li>
              An ACL that can apply to it matches on connection tracking
              fields, registers, flags, <code>pkt.mark</code>,
              <code>is_chassis_resident</code> or a template variable.  Every
              ACL on the switch can apply, unless its match starts by comparing
              <code>inport</code> (<code>outport</code> for
              <code>to-lport</code>) with another port, or with a port group
              that lacks this one.
            </li>
            <li>
              A <code>to-lport</code> ACL on its switch compares
              <code>inport</code> with a port group.
            </li>
            <li>The southbound database lacks the offload tables.</li>
          </ul>
        </dd>
      </dl>
    </column>

    <column name="settled">
      False while a change is under way, such as the replacement of a drained
      frontend.
    </column>

    <column name="reason">
      Why the port is not offloaded as its policy asks, or empty.
    </column>

    <column name="backend">
      The chassis that the port is bound to, or empty.
    </column>

    <column name="frontends">
      The chassis that share the port's flows.
    </column>

    <column name="pins">
      Maps each pinned flow that has a frontend to that chassis.
    </column>
  </table>

  <table name="Offload_Barrier" title="A request for up-to-date offload status">
    <p>
      <code>ovn-northd</code> deletes each row of this table, in a transaction
      that leaves <ref table="Offload_Status"/> reflecting every change that was
      committed with the row or before it.  Unlike
      <ref table="NB_Global" column="nb_cfg"/>, this wakes no chassis.
    </p>

    <column name="external_ids">
      See <em>External IDs</em> at the beginning of this document.
    </column>
  </table>

  <table name="Chassis_Drain" title="A chassis that is to serve no other">
    <p>
      A drained chassis stays in its pools, but hands its work as a frontend to
      other members and is given no more.  Its own ports are not affected.
    </p>

    <column name="chassis_name">
      The chassis's name.
    </column>

    <column name="external_ids">
      See <em>External IDs</em> at the beginning of this document.
    </column>
  </table>

  <table name="ACL">
    <group title="Stateful Functions">
      <p>
        These options apply to an ACL whose <ref column="action"/> is
        <code>allow-related</code>, and to the sessions that it opens from then
        on.  They work whether or not the port is offloaded.
      </p>

      <column name="options" key="count-sessions" type='{"type": "boolean"}'>
        Counts each session's packets and IP bytes in both directions.  The
        port's own chassis keeps the counters, if it runs Spillway's userspace
        datapath.  <code>ovs-appctl dpctl/dump-conntrack -s</code> and
        <code>ovs-appctl spillway/sessions</code> show them.
      </column>

      <column name="options" key="reply-to-sender" type='{"type": "boolean"}'>
        For a <code>to-lport</code> ACL.  Records the Ethernet source of each
        session's first packet, and makes it the Ethernet destination of the
        port's replies.  Use it for servers behind a load balancer that is on
        their switch and keeps its clients' IP addresses: replies then go back
        through that load balancer and not to the router.
      </column>
    </group>
  </table>
</database>
