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

# The runner stands in for the program. Hypa picks its filter by a bare name, so the runner is found on PATH by that.
program=${2%% *} folder= front=
case $program in '' | *[!A-Za-z0-9_./+-]*) ;; *)
  [ -n "$OPENCODE_RELAY_HYPA_RUN" ] && folder=$(mktemp -d "$OPENCODE_RELAY_HYPA_RUN.XXXXXX")
esac
unset OPENCODE_RELAY_HYPA_RUN
if [ -n "$folder" ]; then
  printf '%s\n' "$program" > "$folder/.program"
  case $program in
    */*) set -- -c "$(quoted "$folder/program")${2#"$program"}" && program=program ;;
    *) front=$folder: ;;
  esac
  ln -s "${0%/*}/hypa-runner" "$folder/$program"
fi
(PATH=$front$PATH && real "$@" --timeout-ms 604800000)
status=$?
# A timeout ends this script before here, so the plugin finds what was printed.
[ -z "$folder" ] || rm -rf "$folder"
exit $status
