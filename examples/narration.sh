# What the demo's tours share. Each step is printed, and then run.
say() { printf '\n# %s\n' "$1"; }
run() { printf '$ %s\n' "$*"; "$@" 2>&1; }
give_up() { echo "$1" >&2; exit 1; }
faulty() {
    status=0
    run "$@" || status=$?
    [ "$status" -eq 1 ] || give_up "expected exit status 1, not $status"
}
refused() { faulty kubectl apply -f "$1"; }
warned() {
    told=$(run kubectl apply -f "$@") || give_up "$told"
    printf '%s\n' "$told"
    case $told in *Warning:*) ;; *) give_up "expected a warning" ;; esac
}
await() {
    tries=0
    until "$2"; do
        tries=$((tries + 1))
        [ "$tries" -lt 150 ] || give_up "$1"
        sleep 0.2
    done
}
