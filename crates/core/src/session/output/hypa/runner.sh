#!/bin/sh
# What Hypa starts in place of a command. A shell runs it, so a script needs no #! line. It prints to files,
# which a background job may keep open without holding Hypa up, and which outlast a timeout.
folder=${0%/*}
"$(command -v bash || echo sh)" -c "$(cat "$folder/.command")" > "$folder/.stdout" 2> "$folder/.stderr"
status=$?
cat "$folder/.stdout"
cat "$folder/.stderr" >&2
: > "$folder/.ended"
exit $status
