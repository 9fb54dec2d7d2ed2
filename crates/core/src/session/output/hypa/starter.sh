#!/bin/sh
# The `hypa` of a rewritten command. The plugin puts a function `real` in the place of the next line.
# REAL

quoted() {
  case $1 in
    '' | *[!A-Za-z0-9_./=:@,+-]*) printf "'%s'" "$(printf %s "$1" | sed "s/'/'\"'\"'/g")" ;;
    *) printf %s "$1" ;;
  esac
}

# Hypa stops a command after 30 s, and only its -c form takes another limit.
case $1 in git | dotnet | docker | kubectl)
  line=
  for word; do line="${line:+$line }$(quoted "$word")"; done
  set -- -c "$line"
esac
[ $# = 2 ] && [ "$1" = -c ] || { real "$@"; exit; }

# Hypa picks its filter by the program's name, so the runner is given that name.
if [ -n "$OPENCODE_RELAY_HYPA_RUN" ] && folder=$(mktemp -d "$OPENCODE_RELAY_HYPA_RUN.XXXXXX"); then
  program=${2%% *}
  name=${program##*/}
  case $name in '' | .* | *[!A-Za-z0-9_.+-]*) name=command program= ;; esac
  printf 'exec %s\n' "$2" > "$folder/.command"
  ln -s "${0%/*}/hypa-runner" "$folder/$name"
  set -- -c "$(quoted "$folder/$name") ${2#"$program"}"
else
  folder=
fi
unset OPENCODE_RELAY_HYPA_RUN
real "$@" --timeout-ms 604800000
status=$?
# After a signal the plugin still needs what was printed.
[ -n "$folder" ] && [ -e "$folder/.ended" ] && rm -rf "$folder"
exit $status
