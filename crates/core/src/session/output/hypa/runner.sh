#!/bin/sh
# What Hypa starts in place of a program. A shell runs it, so a script needs no #! line. It prints to files,
# which a background job may keep open without holding Hypa up, and which outlast a timeout.
folder=${0%/*}
PATH=${PATH#"$folder":}
read -r program < "$folder/.program"
"$(command -v bash || echo sh)" -c 'exec "$0" "$@"' "$program" "$@" > "$folder/.stdout" 2> "$folder/.stderr"
status=$?
cat "$folder/.stdout"
cat "$folder/.stderr" >&2
exit $status
