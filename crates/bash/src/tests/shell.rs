use super::check;

#[test]
fn text_that_mentions_a_path_is_no_touch() {
    check(&[
        ("echo 'cd /etc' rm /m \"> /m\" \\> /m", ""),
        ("git commit -qam 'cd /etc\nrm -rf /m'", ""),
        ("git commit -m \"$(cat <<'EOF'\nit's ) `rm /m` $(cd /etc)\nEOF\n)\"", ""),
        ("x=$(cat <<EOF\nrm /m\nEOF)", ""),
        ("# cd ..\necho a#b # > /m", ""),
        ("cat > f <<'END'\ncd /etc\n$(rm /m)\n END\nrm /m\nEND\nrm x", "Write f, Unlink x"),
        ("cat <<-A <<\\B\n\trm /m\n\tA\n`rm /m`\nB", ""),
        ("cat <<EOF\nrm /m \\$(rm /m) it's ${a.map(x => `\nEOF", ""),
        (r#"echo "${a%%\'*}" "${a//$'\''/}" "${a:-'}'}; rm /m""#, ""),
        ("python3 - <<EOF\ncd /etc\nEOF", ""),
        ("[[ a > /m && b =~ ^(c|d)$ ]] && (( 1 > 2 )) && echo $((3 > 4))", ""),
        ("list=(rm /m\n # it's\n cd); echo if then done a=b c[", ""),
        ("f() { rm /m; }; trap 'cd /etc' EXIT; ssh host 'rm /m'", ""),
        ("ls x 2>/dev/null >&2 2>&1 >/dev/stderr 3>&- </dev/stdin", "List x"),
    ]);
}

#[test]
fn the_working_directory_is_followed() {
    check(&[
        ("cd", "Enter ~"),
        ("cd ..", "Enter ^"),
        ("cd -- /etc && echo > f", "Enter /etc, Write /etc/f"),
        ("cd src; cd ..", "Enter src, Enter ."),
        ("cd link/.. && rm ../x", "Enter ., Unlink ../x"),
        ("cd src && cd - && rm x", "Enter src, Unlink x"),
        ("cd - && cd ..", ""),
        ("pushd src; pushd deep; popd; rm a; popd; rm b", "Enter src, Enter src/deep, Unlink src/a, Unlink b"),
        ("(cd src); cd src | cat; cd src & x=$(cd src); coproc a { cd src; }; rm x", "Enter src, Unlink x"),
        ("{ cd src; } > log; rm x", "Write log, Enter src, Unlink src/x"),
        ("cd \"$(mktemp -d)\" && cd .. && rm x /m", "Unlink /m"),
        ("cd $UNSET; cd ..", ""),
        ("cd src || cd ..; rm x", "Enter src, Unlink src/x"),
        ("cd new || cd docs; cd ..", "Enter new, Enter docs"),
        ("cd new || exit; cd ..", "Enter new, Enter ."),
        ("cd new; cd ..", "Enter new"),
        ("mkdir -p new/a; cd new; cd ..", "Write new/a, Enter new, Enter ."),
        ("[ -d new ] && cd new; cd ..", "Enter new"),
        ("[ -f a.md ] || cd ..; if [ ! -d src ]; then cd ..; fi", ""),
        ("if x; then cd src; elif y; then cd src; else cd src; fi; rm x", "Enter src, Unlink src/x"),
        ("if x; then cd src; fi; cd ..", "Enter src"),
        ("if x; then y; else if z; then y; fi > log; fi", "Write log"),
        ("case $x in a|b) cd src;; (*) ;; esac; cd ..", "Enter src"),
        ("time cd src; command cd deep; env cd ..; ! rm x", "Enter src, Enter src/deep, Unlink src/deep/x"),
    ]);
}

#[test]
fn loops_are_unrolled_or_forget_what_they_change() {
    check(&[
        ("for d in src docs; do cd $d; make; cd ..; done", "Enter src, Enter ., Enter docs"),
        ("for d in */; do (cd \"$d\"); done", "Enter docs, Enter link, Enter src"),
        ("for d in $(x); do cd $d; make; cd ..; done; cd ..", ""),
        ("for d in a b; do [ $d = a ] && continue; rm $d; done", "Unlink b"),
        ("for d in a b; do case $d in [a-a]) continue;; esac; rm $d; done", "Unlink b"),
        ("for d in a b; do for e in c; do break 2; done; rm /m; done; rm $d", "Unlink a"),
        ("for i in {1..9999}; do rm x $i; done", "Unlink x"),
        ("for ((i = 0; i < 3; i++)); do rm x$i y; done", "Unlink y"),
        ("while [ ! -d .git ]; do cd ..; done; rm x", ""),
        ("f=a; while read -r l; do rm $f b; f=$l; done < list", "Read list, Unlink b"),
        ("until x; do cd /etc; done", "Enter /etc"),
        ("select d in /m; do rm $d; done; for x do rm $x; done", ""),
    ]);
}

#[test]
fn words_are_expanded_as_far_as_they_are_plain() {
    check(&[
        (
            "rm ~ ~/a \"$HOME/b\" ${PWD}/c $OUT/d '~/e' ~root/f",
            "Unlink ~, Unlink ~/a, Unlink ~/b, Unlink c, Unlink /out/d, Unlink ~/e",
        ),
        ("d=~/x; d+=/y; rm $d \"$(pwd)/a\" `pwd`/b $(date) $UNSET/c", "Unlink ~/x/y, Unlink a, Unlink b"),
        ("v='a b'; rm $v \"$v\" $'c\\x41\\303\\251' d\\ e", "Unlink a, Unlink b, Unlink a b, Unlink cAé, Unlink d e"),
        ("v='a b'; IFS=,; rm $v", ""),
        (
            "rm ${UNSET:-$HOME/a} ${OUT:-b} \"${OUT:?}/c\" ${OUT%t} ${OUT:+d}",
            "Unlink ~/a, Unlink /out, Unlink /out/c, Unlink d",
        ),
        ("rm a{1,{2,3}} {08..09} {x}", "Unlink a1, Unlink a2, Unlink a3, Unlink 08, Unlink 09, Unlink {x}"),
        ("rm *.md '*'.md s?c/*.[a-r]s /m/*", "Unlink a.md, Unlink b.md, Unlink *.md, Unlink src/main.rs, Unlink /m/*"),
        ("d=/m true; rm $d; d=a; d=b rm $d; rm $d/c", "Unlink a, Unlink a/c"),
        ("d=/m; x && d=b; rm $d", ""),
        ("a=/m b=/m c=/m e=/m; read a; unset b; printf -v c x; ((e++)); rm $a $b $c $e", ""),
        ("d=/m; . ./env; rm $d $OUT ${X:-/m} ~/a", "Read env, Unlink ~/a"),
        ("d=; [ -n \"$d\" ] && rm $d/*; [[ -z $d ]] || cd $d", ""),
    ]);
}

#[test]
fn commands_inside_commands_are_read() {
    check(&[
        (
            "echo \"$(rm a)\" `rm b` <(rm c) ${x:-$(rm d)} $(( $(rm e) ))",
            "Unlink a, Unlink b, Unlink c, Unlink d, Unlink e",
        ),
        ("[[ -n $(rm a) ]]; x=($(rm b)); cat <<E\n$(rm c)\nE", "Unlink a, Unlink b, Unlink c"),
        ("echo $(case $x in a) rm a;; esac) $((rm b); (rm c))", "Unlink a, Unlink b, Unlink c"),
        ("f() { local d=$1; cd $d; }; d=x; f src; rm $d", "Enter src, Unlink src/x"),
        ("function f { rm \"$@\"; return; rm /m; }; f a 'b c'", "Unlink a, Unlink b c"),
        ("f() { f; f; }; f; rm /m x", "Unlink /m"),
        ("cd() { :; }; cd /etc", ""),
        ("bash -euo pipefail -c 'cd src; rm $1' _ a; rm b", "Enter src, Unlink src/a, Unlink b"),
        ("a=x; export b=y; c=z sh -c 'rm $a $b $c'", "Unlink y, Unlink z"),
        ("eval 'cd src'; rm a; eval \"$x\"; sh -c 'if'", "Enter src, Unlink src/a"),
        ("bash <<'E'\nrm a\nE\ncat <<E | sh\nrm b\nE\nsh script <<< 'rm c'", "Unlink a, Unlink b, Read script"),
        ("sudo -u me env A=1 nice -n 5 timeout -s 9 3 nohup /bin/rm a", "Unlink a"),
        ("env -C src rm a; command -v rm b; ./rm c; sudo sh -c 'cd'", "Run src, Unlink src/a"),
        ("xargs rm a; xargs -I% cp % /m/%; xargs -n 1 rm", "Unlink a"),
        ("exec rm a; rm b", "Unlink a"),
    ]);
}

#[test]
fn a_file_is_printed_only_when_all_of_it_reaches_the_output() {
    check(&[
        ("cat -n a; nl b; x | bat c; (cat d 2>&1)", "Print a, Print b, Print c, Print d"),
        ("cat a | head; cat b > /dev/null; x=$(cat c); bat -r 1:2 d", "Read a, Read b, Read c, Read d"),
        ("{ cat a; } | x; f() { cat b; }; f > /dev/null; cat c &", "Read a, Read b, Read c"),
        ("(exec > log; cat a); cat b", "Write log, Read a, Print b"),
    ]);
}
