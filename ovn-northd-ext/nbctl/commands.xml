<?xml version="1.0" encoding="utf-8"?>
<!-- SPDX-License-Identifier: Apache-2.0 -->
<p>
  <h2>Offload Commands</h2>

  <p>
    An offloaded port has its ACLs evaluated on other chassis, its
    <dfn>frontends</dfn>, which come from a pool.  Its own chassis, the
    <dfn>backend</dfn>, keeps only its sessions.  The
    <code>Offload_Status</code> table in <code>ovn-nb</code>(5) describes a
    port's states, and the reasons for which it may be refused.
    <code>show</code> lists each pool with its ports.
  </p>

  <dl>
    <dt>[<code>--may-exist</code>] <code>offload-pool-add</code> <var>pool</var> [<var>chassis</var>]...</dt>
    <dd>
      Creates <var>pool</var> with the given members, which need not be running
      yet.  It is an error if the pool exists, unless <code>--may-exist</code>
      is given, in which case it gains those that it lacks.
    </dd>

    <dt>[<code>--if-exists</code>] <code>offload-pool-del</code> <var>pool</var></dt>
    <dd>
      Deletes <var>pool</var>.  It is an error if a port uses it or, without
      <code>--if-exists</code>, if it does not exist.
    </dd>

    <dt><code>offload-pool-list</code> [<var>pool</var>]</dt>
    <dd>
      Prints <var>pool</var>, or every pool, with its members.
    </dd>

    <dt>[<code>--may-exist</code>] <code>offload-pool-add-chassis</code> <var>pool</var> <var>chassis</var>...</dt>
    <dt>[<code>--if-exists</code>] <code>offload-pool-remove-chassis</code> <var>pool</var> <var>chassis</var>...</dt>
    <dd>
      Adds members to <var>pool</var>, or removes them.  A frontend that is
      removed serves until its replacement is ready.  Without the option, it is
      an error to add a member or to remove a chassis that is not one.
    </dd>

    <dt>[<code>--may-exist</code>] <code>chassis-drain</code> <var>chassis</var></dt>
    <dt>[<code>--if-exists</code>] <code>chassis-undrain</code> <var>chassis</var></dt>
    <dd>
      Moves all work as a frontend off <var>chassis</var>, in every pool, or
      lets it be chosen again.  Undraining takes no port from another frontend.
      Without the option, it is an error if there is nothing to change.
    </dd>

    <dt><code>lsp-set-offload</code> <var>port</var> <var>pool</var> [<var>key</var><code>=</code><var>value</var>]...</dt>
    <dd>
      <p>
        Offloads <var>port</var> to members of <var>pool</var>, or changes its
        policy.  Pins and the seed are kept, and a key that is left out takes
        its default:
      </p>

      <dl>
        <dt><code>mode=always</code> (default) or <code>mode=auto</code></dt>
        <dd>
          With <code>auto</code>, the port stays local and waits for a
          scheduler.
        </dd>

        <dt><code>frontends=</code><var>n</var></dt>
        <dd>
          Uses <var>n</var> frontends, from 1 to 16, or as many as the pool
          has.  The default is 4.
        </dd>

        <dt><code>state=local</code> (default)</dt>
        <dd>
          Sessions stay on the backend.  No other value is supported.
        </dd>
      </dl>
    </dd>

    <dt><code>lsp-get-offload</code> <var>port</var></dt>
    <dd>
      Prints a <var>key</var><code>:</code> <var>value</var> line for each of
      <code>pool</code>, <code>state</code>, <code>backend</code> and
      <code>frontends</code>, whose values may be empty.  Where they apply, it
      also prints <code>mode</code>, <code>max-frontends</code>,
      <code>reason</code> and <code>pins</code>, the last as
      <var>flow</var><code>=</code><var>chassis</var> pairs.
    </dd>

    <dt>[<code>--if-exists</code>] <code>lsp-del-offload</code> <var>port</var></dt>
    <dd>
      Brings <var>port</var> back to the stock path.  Without
      <code>--if-exists</code>, it is an error if the port or its policy does
      not exist.
    </dd>

    <dt><code>lsp-wait-offload</code> <var>port</var> <var>state</var></dt>
    <dd>
      <p>
        Waits until <var>port</var> is <code>local</code>,
        <code>preparing</code>, <code>dual-running</code>,
        <code>offloaded</code>, <code>falling-back</code> or
        <code>refused</code>.  The wait starts once the whole transaction has
        committed, so other commands in it print what was true before.  It
        heeds only a status that reflects all northbound changes up to then,
        and for <code>offloaded</code> also waits for frontends that are being
        added or replaced.  A state that lasts only a moment may be missed.
      </p>

      <p>
        It fails at once if the port is refused or deleted, or if it has no
        policy and so cannot reach <var>state</var>.  Use
        <code>--timeout</code> to limit the wait.  It needs write access to the
        database and a running <code>ovn-northd</code>.  A daemon serves its
        other clients meanwhile, and holds up to 512 waits.
      </p>
    </dd>

    <dt>[<code>--may-exist</code>] <code>lsp-pin-offload</code> <var>port</var> <var>flow</var></dt>
    <dd>
      Gives <var>flow</var> a frontend of its own: a spare member of the pool,
      or else one of the port's frontends, if it has two or more.
      <var>flow</var> is
      <var>proto</var><code>,</code><var>ip</var><code>,</code><var>port</var><code>,</code><var>ip</var><code>,</code><var>port</var>,
      with its IPv4 or IPv6 ends in either order, and <var>proto</var> is
      <code>tcp</code>, <code>udp</code> or <code>sctp</code>.  A port may have
      four pins.  Without <code>--may-exist</code>, it is an error if the flow
      is pinned already.
    </dd>

    <dt>[<code>--if-exists</code>] <code>lsp-unpin-offload</code> <var>port</var> [<var>flow</var>]</dt>
    <dd>
      Unpins <var>flow</var>, or all of the port's flows.  Without
      <code>--if-exists</code>, it is an error if the port, its policy or the
      pin does not exist.
    </dd>

    <dt><code>lsp-reseed-offload</code> <var>port</var></dt>
    <dd>
      Changes the hash that spreads the port's flows over its frontends, to
      part busy flows that share one.
    </dd>

    <dt>[<code>--count-sessions</code>] [<code>--reply-to-sender</code>] <code>acl-add</code> ... <code>allow-related</code></dt>
    <dd>
      These options of <code>acl-add</code> set the keys of the same names in
      the ACL's <code>options</code>; see <code>ovn-nb</code>(5).
      <code>--count-sessions</code> keeps packet and byte counters for each
      session that the ACL opens.  <code>--reply-to-sender</code>, for a
      <code>to-lport</code> ACL, sends each session's replies to the Ethernet
      address that delivered its first packet.  Both work whether or not the
      port is offloaded.
    </dd>
  </dl>
</p>
