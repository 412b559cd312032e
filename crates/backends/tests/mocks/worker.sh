#!/bin/sh
# A worker that misbehaves as the name it is linked under says. It leaves notes beside the link.
behaviour=${0##*-backend-}
here=${0%/*}

timed() {
    echo '{"type":"timed","step_seconds":['"$1"'],"loss":'"$2"',"finite":true,"cpu_seconds":0,"peak_memory_bytes":1}' >&3
}

case $behaviour in
    mute) echo "ImportError: no luck" >&2; exit 1 ;;
    future) version=2 ;;
    *) version=1 ;;
esac
(trap '' TERM HUP; while :; do sleep 1; done) &
echo $$ $! > "$here/pids"
grep Cpus_allowed_list /proc/self/status > "$here/cpus"
echo '{"type":"hello","protocol":'$version',"name":"mock","versions":{"mock":"1.2"},"jobs":["model"],"devices":["cpu"],"precisions":["f32"],"options":{"jit":["on","off"]}}' >&3

while read -r _ <&3; do
    echo "last words"
    case $behaviour in
        crash) exit 3 ;;
        killed) kill -s KILL $$ ;;
        half) printf '{"type":"tim' >&3; exit 0 ;;
        hang) trap '' TERM; sleep 1000 ;;
        flood) yes ;;
        endless) tr '\0' x < /dev/zero >&3 ;;
        garbage) echo 'Epoch 1/10' >&3 ;;
        chatty) yes | head -c 1000000; yes | head -c 1000000 >&2; timed 1e-6 1 ;;
        nan) timed 1e-6 '"nan"' ;;
        instant) timed 0 1 ;;
        lazy) timed '' 1 ;;
        milliseconds) timed 5000 1 ;;
        refuses) echo '{"type":"unsupported","reason":"no such layer"}' >&3 ;;
        *) timed 1e-6 1 ;;
    esac
done
