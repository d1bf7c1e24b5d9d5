#!/bin/sh
# guest.sh UNREAD_FILE ENTRYPOINT...: the cases of mod.rs, inside the virtual machine.
# Each leaves its results in the shared folder, in files named after it.
# shellcheck disable=SC2016,SC2086 # Inner shells expand their own words, and prefixes have several.
set -eu
shared=$PWD unread=$1 top=/sys/fs/cgroup
shift
# Here their pages are charged to no case, so the kernel can't make room by dropping them.
cp heaptrace libheaptrace.so heartbeat hold leak until_killed /var/tmp
cd /var/tmp
PATH=$PWD:$PATH

# begin NAME LIMIT: the limit is on the parent of the case's cgroup.
begin() {
    name=$1 outer=$top/$1 group=$top/$1/inner
    mkdir "$outer"
    [ ! -e "$outer/memory.max" ] || echo +memory >"$outer/cgroup.subtree_control"
    mkdir "$group"
    limit "$2"
}
limit() {
    for file in memory.max memory.limit_in_bytes; do
        [ ! -e "$outer/$file" ] || echo "$1" >"$outer/$file"
    done
}
inside() { sh -c 'echo $$ >$0/cgroup.procs && exec "$@"' "$group" "$@"; }
main() {
    status=0
    inside "$@" >"$name.out" 2>"$name.err" || status=$?
    echo "$status" >"$name.status"
}
# A collector or a witness may outlive the program.
finish() {
    wait
    while grep -q . "$group/cgroup.procs"; do sleep 0.1; done
    cat "$group/memory.events" "$group/memory.oom_control" 2>/dev/null |
        sed -n 's/^oom_kill //p' >"$name.kills"
    cp "$name".* "$shared"
    rm "$name".*
    rmdir "$group" "$outer"
    echo "$name is done at $(cut -d ' ' -f 1 /proc/uptime)"
}
await_program() { until [ -s "$name.pid" ]; do sleep 0.1; done; }
await_report() {
    pattern=$1
    shift
    until heaptrace report "$name.htr" "$@" 2>/dev/null | grep -q "$pattern"; do sleep 0.3; done
}
await_limit() { await_report "memory_limit_bytes.: *$(($1 << 20))" --json; }
# Sets the limit to so many KiB above what can't be dropped.
leave_room() {
    echo 1G >"$outer/memory.reclaim" 2>/dev/null || true
    limit $(($(cat "$outer/memory.current") + ($1 << 10)))
}
# The witness is ready once it has stepped back from the collector's score.
await_witness() {
    until sed 's,.*,/proc/&/oom_score_adj,' "$group/cgroup.procs" | xargs grep -sqx -- -1000; do
        sleep 0.1
    done
}
preload="env LD_PRELOAD=$PWD/libheaptrace.so"
own_pids="unshare --pid --fork --mount-proc"

# Version 1 comes first, as the controller can only move while it has no cgroups.
echo -memory >$top/cgroup.subtree_control
mkdir /run/memory
mount -t cgroup -o memory memory /run/memory
top=/run/memory
begin version-1 56M
main $own_pids heaptrace run -o version-1.htr -- until_killed
finish
top=/sys/fs/cgroup
echo 3 >/proc/sys/vm/drop_caches
while ! grep -qP '^memory\t\d+\t1\t' /proc/cgroups; do sleep 0.2; done
umount /run/memory
until echo +memory >$top/cgroup.subtree_control; do sleep 0.2; done 2>/dev/null

# A container as Docker makes one.
begin recipe max
echo 200M >"$group/memory.max"
main $own_pids --cgroup sh -c 'umount $0 && mount -t cgroup2 none $0 && exec "$@"' $top "$@"
finish

# As in Kubernetes, the kernel kills all or none. This namespace has no mount of its own.
begin whole 200M
echo 1 >"$group/memory.oom.group"
main $own_pids --cgroup heaptrace run -o whole.htr -- hold 60 whole.pid &
await_program
await_report hold.c
leave_room 9000
await_report RESIDENT --resident --at near-limit
limit 24M
finish

# The collector's table takes 3 MiB. It must give that back before the kernel kills all.
begin leaves 200M
echo 1 >"$group/memory.oom.group"
main heaptrace run -o leaves.htr -- hold 40 leaves.pid 150000 &
await_program
await_report 150k
leave_room 3000
await_report "stopped recording"
while [ "$(wc -l <"$group/cgroup.procs")" -gt 4 ]; do sleep 0.1; done
limit $(($(cat "$outer/memory.max") - (6 << 20)))
rm leaves.pid
finish

# The same table, when there is no time to leave.
begin spared 200M
main $own_pids heaptrace run -o spared.htr -- hold 10 spared.pid 150000 &
await_program
await_witness
await_report 150k
leave_room -1500
limit 200M
rm spared.pid
finish

# The limit falls below the program's size, so the kernel takes the collector first. Its score
# counts for as much as the limit, so the program must not be much larger than that.
squeeze() {
    await_program
    await_witness
    await_limit 200
    limit 24M
    finish
}
# The kernel may kill again before its victim's pages are free, and that would be process 1.
for _ in 1 2 3 4; do
    begin first-run 200M
    main $own_pids heaptrace run -o first-run.htr -- sh -c 'hold 25 first-run.pid; exit $?' &
    squeeze
    ! grep -q 'exited with status' "$shared/first-run.err" || break
done
begin first-preload 200M
main $preload HEAPTRACE_OUTPUT=first-preload.htr hold 25 first-preload.pid &
squeeze
begin first-attach 200M
main hold 25 first-attach.pid &
await_program
inside heaptrace attach "$(cat first-attach.pid)" -o first-attach.htr &
squeeze

# The collector is outside. The victim is another process, and then the program gets a SIGKILL.
begin sibling 200M
inside sh -c 'head -c 8M /dev/zero >sibling.tmp; head -c 12M $0 >/dev/null' "$unread"
main hold 10 sibling.pid &
await_program
heaptrace attach "$(cat sibling.pid)" -o sibling.htr 2>sibling.summary &
await_limit 200
limit 40M
await_limit 40
inside hold 100 || kill -9 "$(cat sibling.pid)"
rm sibling.tmp
finish

# The same where the kernel's log is of no use, and the victim is traced too.
begin child 32M
$own_pids sh -c 'heaptrace run -o child.htr -- sh -c "
    echo \$\$ >$0/cgroup.procs; hold 2 child.pid &
    until [ -s child.pid ]; do sleep 0.1; done
    sleep 0.6; hold 100; kill -9 \$! \$\$"' "$group" 2>child.err || true
finish

begin plain 200M
main heaptrace run -o plain.htr -- hold 30 plain.pid &
await_program
await_limit 200
kill -9 "$(cat plain.pid)"
finish

# The program takes most of the limit, as fast as it can. Its table would be too much.
begin fits 30M
main $preload HEAPTRACE_OUTPUT=fits.htr sh -c './heartbeat 13 0.1 24 && exit 7'
finish

echo 1 >/proc/sys/kernel/yama/ptrace_scope
setpriv --reuid=nobody --regid=nogroup --clear-groups ./heaptrace run --graph -o yama.htr -- ./leak
cp yama.htr "$shared"
