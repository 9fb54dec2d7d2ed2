#!/bin/sh
# The `hypa` of a rewritten command. Hypa stops a command after 30 s, and only its -c form takes another limit.
case $1 in git | dotnet | docker | kubectl)
  line=
  for word; do
    case $word in '' | *[!A-Za-z0-9_./=:@,+-]*) word="'$(printf %s "$word" | sed "s/'/'\"'\"'/g")'" ;; esac
    line="${line:+$line }$word"
  done
  set -- -c "$line"
esac
[ $# = 2 ] && [ "$1" = -c ] && set -- "$@" --timeout-ms 604800000
