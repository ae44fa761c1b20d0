#!/bin/sh
# slurm_cluster.sh COMMAND...: runs it beside a two-node Slurm cluster, kept in this directory.
# These daemons let any caller run jobs as root, so start this in a network namespace of its own.
set -eu
[ "$(ip -o link | grep -c 'state UP')" = 0 ] || { echo "this is a real network" >&2; exit 1; }

ip link set lo up
ip addr add 127.0.0.2/8 dev lo # slurmctld cannot resolve names with one address alone.
hostname localhost
here=$PWD/slurm
mkdir -p "$here/state" "$here/n1" "$here/n2" "$here/tmp-n1" "$here/tmp-n2"
mknod "$here/gpu0" c 1 3
mknod "$here/gpu1" c 1 5

export SLURM_CONF="$here/slurm.conf"
printf '%s\n' ClusterName=test 'SlurmctldHost=localhost(127.0.0.1)' \
    AuthType=auth/none CredType=cred/none MailProg=/bin/true KillWait=5 \
    "StateSaveLocation=$here/state" "SlurmdSpoolDir=$here/%n" "TmpFS=$here/tmp-%n" \
    "SlurmctldPidFile=$here/controller.pid" "SlurmdPidFile=$here/%n.pid" \
    ProctrackType=proctrack/linuxproc SelectType=select/cons_tres SelectTypeParameters=CR_CPU \
    SlurmdParameters=config_overrides GresTypes=gpu \
    'NodeName=n[1-2] NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=4 Gres=gpu:2' \
    'PartitionName=p Nodes=ALL Default=YES' ${SLURM_TEST_SETTINGS:-} >"$SLURM_CONF"
echo "Name=gpu File=$here/gpu[0-1]" >"$here/gres.conf"
echo CgroupPlugin=cgroup/v1 >"$here/cgroup.conf"

slurmctld -D -c >"$here/controller.log" 2>&1 &
for node in n1 n2; do
    unshare --uts sh -c "hostname $node; exec slurmd -D -N $node" >"$here/$node.log" 2>&1 &
done
for _ in $(seq 300); do
    [ "$(sinfo -h -t idle -o %D 2>/dev/null)" != 2 ] || break
    sleep 0.1
done
"$@"
