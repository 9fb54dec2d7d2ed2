/** Stands in for Hypa. The command's second word chooses the outcome, and each call is noted in `calls`. */
export const standInHypa = (calls) => `#!/bin/sh
case $1 in
  --version) echo 9.9.9; exit ;;
  -c) echo "limit $4"; exec sh -c "$2" ;;
esac
echo "$3" >> '${calls}'
answer() { printf '{"input":"","outcome":"%s","command":"%s"}\\n' "$1" "$2"; exit "$3"; }
case $3 in
  git*) answer Rewritten "hypa $3" 0 ;;
  *pass*) answer Passthrough "$3" 1 ;;
  *deny*) answer Deny "$3" 2 ;;
  *ask*) answer Ask 'hypa -c \\"echo asked\\"' 3 ;;
  *unknown*) answer Surprise "echo no" 0 ;;
  *garbage*) echo '{'; exit ;;
  *crash*) kill -9 $$ ;;
  *hang*) exec sleep 600 ;;
esac
answer GenericWrapper "hypa -c \\\\\\"$3\\\\\\"" 0
`;
