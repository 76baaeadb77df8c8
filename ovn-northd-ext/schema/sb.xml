<?xml version="1.0" encoding="utf-8"?>
<!-- SPDX-License-Identifier: Apache-2.0 -->
<database>
  <table name="Chassis">
    <group title="Offload">
      <p>
        <code>ovn-controller</code> writes these keys, and
        <code>ovn-northd</code> reads them to place the rows of the
        <ref table="Offload"/> table.
      </p>

      <column name="other_config" key="spillway-offload">
        Present if the chassis can be a backend or a frontend.  The value is
        the version of the wire format, which is <code>1</code>.
      </column>

      <column name="other_config" key="spillway-rack">
        The name of the chassis's rack.
      </column>

      <column name="other_config" key="spillway-helper">
        If <code>false</code>, the chassis is treated as drained.
      </column>
    </group>
  </table>

  <table name="Offload" title="A port whose ACLs run on other chassis">
    <p>
      The port's own chassis, its <dfn>backend</dfn>, keeps its sessions, and
      its <dfn>frontends</dfn> evaluate its ACLs.  Only <code>ovn-northd</code>
      writes this table.  Chassis are given by name.  There are at most 32 in
      <ref column="frontends"/>, <ref column="pins"/> and
      <ref column="retired"/> together.
    </p>

    <column name="logical_port">
      The name of the logical switch port.
    </column>

    <column name="datapath">
      The port's logical switch.
    </column>

    <column name="tunnel_key">
      The port's id on the wire.  It is random, so that a sender that still
      has the id of a deleted row does not reach another port.
    </column>

    <column name="backend">
      The chassis that keeps the port's sessions.
    </column>

    <column name="seq_num">
      Incremented whenever <ref column="stage"/> or <ref column="backend"/>
      changes.  The backend acknowledges it in the <ref table="Offload_Ack"/>
      table.
    </column>

    <column name="stage">
      <dl>
        <dt><code>preparing</code></dt>
        <dd>
          Frontends load the port's rules and the backend probes them.
          Traffic takes the stock path.
        </dd>

        <dt><code>dual-running</code></dt>
        <dd>
          Senders and the backend send through the frontends.  The backend
          still has the ACLs.
        </dd>

        <dt><code>offloaded</code></dt>
        <dd>The backend drops the ACLs.</dd>

        <dt><code>falling-back</code></dt>
        <dd>
          The backend has the ACLs again and uses the stock path, but accepts
          packets from the frontends, which are all retired.
        </dd>

        <dt><code>local</code></dt>
        <dd>
          The offload has ended.  The row lingers for late packets and
          senders, and is then deleted.
        </dd>
      </dl>
    </column>

    <column name="frontends">
      The chassis that share the port's slots.
    </column>

    <column name="pins">
      Maps a flow to a frontend of its own, which is not in
      <ref column="frontends"/>.  A flow is written as for
      <code>lsp-pin-offload</code> in <code>ovn-nbctl</code>(8).
    </column>

    <column name="retired">
      Former frontends.  They keep the port's rules and serve what reaches
      them, but tell those who probe them to go elsewhere.
    </column>

    <column name="seed">
      The seed of the hash that maps flows to slots.
    </column>

    <column name="stateless">
      True if some of the port's outbound traffic skips connection tracking,
      because of an <code>allow-stateless</code> ACL or because its switch has
      no stateful ACL.  The backend then tracks a packet only if a frontend
      asks it to.
    </column>

    <column name="large_groups">
      The name of each <ref table="Port_Group"/> that holds the port and has
      100 ACLs or more.  If there is any, each <ref table="Logical_Flow"/> of
      the port's switch alone has the key <code>spillway</code> in its
      <ref table="Logical_Flow" column="tags"/>.  The value is that name for
      the ACLs that apply only to such a group, and otherwise the switch's
      tunnel key.  The backend then fetches the switch's flows by tag, and
      leaves out those of the groups that it has no use for.
    </column>

    <column name="reads_metadata">
      True if a rule for the port matches on registers, <code>flags</code> or
      <code>pkt.mark</code>.  These are zero on a frontend, so the backend
      keeps the ACLs and itself evaluates the packets for which they are not.
    </column>

    <column name="terms">
      <p>
        The value on the backend of each term in the switch's ACLs and QoS
        rules that depends on the chassis.  Frontends use these for the port.
      </p>

      <dl>
        <dt><code>^</code><var>name</var></dt>
        <dd>
          A template variable.  It stands for itself if the backend has none.
        </dd>

        <dt><code>@</code><var>name</var></dt>
        <dd>
          A port group that a <code>to-lport</code> rule compares with
          <code>inport</code>.  The value is a JSON array of the members that
          the backend knows.
        </dd>

        <dt><code>?</code><var>port</var></dt>
        <dd>
          <code>is_chassis_resident("<var>port</var>")</code>, as
          <code>true</code> or <code>false</code>.
        </dd>
      </dl>
    </column>

    <column name="direct">
      If false, frontends hand every outbound packet back to the backend,
      because NAT or QoS for the port depends on its chassis, or because that
      chassis may put the port's packets on a provider network.
    </column>
  </table>

  <table name="Offload_Epoch" title="How recent a chassis's rules are">
    <p>
      Has one row while any port is offloaded.  Only backends and frontends
      read it.  Each installs the epoch with the rules, and a backend avoids a
      frontend whose epoch stays behind its own.
    </p>

    <column name="epoch">
      <code>ovn-northd</code> raises this when ACLs, port groups or address
      sets may have changed, at most once in 5 seconds.
    </column>
  </table>

  <table name="Offload_Ack" title="A backend's report on an offloaded port">
    <p>
      The backend's <code>ovn-controller</code> writes this table.  Under
      RBAC, a chassis may insert and delete rows that bear its name, and update
      all but their <ref column="chassis_name"/> and
      <ref column="tunnel_key"/>.  <code>ovn-northd</code> heeds only the row
      of the port's backend, and deletes rows whose <ref table="Offload"/> row
      is gone.
    </p>

    <column name="chassis_name">
      The chassis that wrote the row.
    </column>

    <column name="tunnel_key">
      The port's <ref table="Offload" column="tunnel_key"/>.
    </column>

    <column name="seq_num">
      The <ref table="Offload" column="seq_num"/> whose flows are installed.
    </column>

    <column name="ready">
      The frontends that answer the backend's probes.
    </column>

    <column name="stale">
      The frontends that answer, but whose <ref table="Offload_Epoch"/> is
      behind.
    </column>

    <column name="down">
      The frontends that have been silent for a second, or are leaving.  A
      frontend in none of the sets is not known yet.
    </column>
  </table>
</database>
