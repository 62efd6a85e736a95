# shellcheck shell=bash
# Slurm with the controller `login` and the nodes n1 and n2, each with a name, an address, a /dev/shm and a /var/tmp of
# its own. n2 claims four GPUs. Jobs in the partition `urgent` preempt those in `normal`. Run by `control`.

export SLURM_CONF=$PWD/slurm.conf
mkdir -p state spool/n{1,2}
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=login
SlurmUser=root
# A requeued job is held until its credential has expired.
AuthInfo=socket=/run/munge.socket,cred_expire=5
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool/%n
TmpFS=$PWD/spool/%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
MailProg=/bin/true
MessageTimeout=60
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,bf_interval=1,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
GresTypes=gpu
NodeName=n1 CPUs=16 RealMemory=64000
NodeName=n2 CPUs=16 RealMemory=64000 Gres=gpu:4
PartitionName=normal Nodes=ALL Default=YES PriorityTier=1 GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2
PartitionName=cpu Nodes=n1
PartitionName=gpu Nodes=n2
END
for gpu in 0 1 2 3; do mknod /run/gpu$gpu c 1 3; done
echo 'NodeName=n2 Name=gpu File=/run/gpu[0-3]' >gres.conf

printf '%s\n' '127.0.0.1 localhost' '198.51.100.254 login' '198.51.100.1 n1' '198.51.100.2 n2' >hosts
mount --bind hosts /etc/hosts
hostname login
ip link add bridge0 type bridge
ip address add 198.51.100.254/24 dev bridge0
ip link set bridge0 up

mungekey --create --keyfile /run/munge.key
munged --foreground --force --socket /run/munge.socket --key-file /run/munge.key --pid-file /run/munge.pid \
  --seed-file /run/munge.seed &>munge.log &
await test -S /run/munge.socket
slurmctld -D -c &>slurmctld.log &

for number in 1 2; do
  # shellcheck disable=SC2016 # the node's shell expands it
  unshare --net --uts --mount bash -ec '
    hostname "n$0"
    mount -t tmpfs tmpfs /dev/shm
    mount -t tmpfs tmpfs /var/tmp
    ip link add eth0 type veth peer name "n$0" netns 1
    nsenter --target 1 --net ip link set "n$0" master bridge0 up
    ip address add "198.51.100.$0/24" dev eth0
    ip link set eth0 up
    ip link set lo up
    exec slurmd -D -N "n$0"' $number &>n$number.log &
done

both_idle() { [[ $(sinfo --noheader --partition normal --states idle --format %N/%T) == 'n[1-2]/idle' ]]; }
await both_idle
