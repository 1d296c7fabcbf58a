#!/bin/sh
# Runs an mpirun command on two "hosts": two new network namespaces, joined by a cable and by nothing else.
# Usage: two_hosts.sh [env NAME=VALUE...] mpirun ...
# The current folder gets the host file `hosts`, with two slots on each. Status 77: not allowed here.
set -u
if [ -z "${ON_FIRST_HOST:-}" ]; then
  unshare --user --map-root-user --net --uts true || exit 77
  ON_FIRST_HOST=1 exec unshare --user --map-root-user --net --uts "$0" "$@"
fi
PATH=$PATH:/usr/sbin:/sbin

unshare --net --uts sleep 300 &
second=$!
trap 'kill $second' EXIT
while [ "$(readlink /proc/$second/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.05; done
on_second="nsenter --target $second --net --uts"

configure='hostname $0 && ip link set lo up && ip address add $1/24 dev $0 && ip link set $0 up'
ip link add first type veth peer name second netns $second &&
  sh -c "$configure" first 10.0.0.1 &&
  $on_second sh -c "$configure" second 10.0.0.2 || exit 77

# mpirun calls this in place of ssh, with a host and a command.
printf '#!/bin/sh\nshift\nexec %s sh -c "$*"\n' "$on_second" >agent
chmod +x agent
printf '10.0.0.1 slots=2\n10.0.0.2 slots=2\n' >hosts
export OMPI_MCA_plm_rsh_agent="$PWD/agent" OMPI_MCA_btl=tcp,self OMPI_MCA_pml=ob1
"$@"
