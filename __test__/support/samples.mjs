// Generated outputs in the layouts of common tools. `facts` are what a reader needs in order to act on each.

export const lines = (count, line) => Array.from({ length: count }, (_, n) => `${line(n)}\n`).join("");

const WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "inlet", "jetty", "kiosk"];
/** A name without digits, different for each number below 1,331. */
export const name = (n, joiner = "_") => [n % 11, Math.floor(n / 11) % 11, Math.floor(n / 121) % 11].map((at) => WORDS[at]).join(joiner);

const clock = (n) => `2026-03-01 10:${String(Math.floor(n / 60) % 60).padStart(2, "0")}:${String(n % 60).padStart(2, "0")}`;
export const logLine = (n) =>
  n % 7 ? `${clock(n)} INFO  worker: handled request ${n} for /items/${name(n)} in ${20 + (n % 31)} ms` : `${clock(n)} DEBUG pool: ${n % 13} connections idle`;

const rustWarning = (file) => `warning: unused variable: \`rest\`\n --> src/${file}.rs:4:9\n  |\n4 |     let rest = 1;\n  |         ^^^^ help: prefix it\n`;
const rustError = (n) => `error[E0308]: mismatched types\n --> src/a.rs:${n + 1}:5\n  |\n${n + 1} |     x\n  |     ^ expected \`u8\`, found \`${name(n)}\`\n`;

export const samples = {
  "cargo test": {
    command: "cd core && cargo test 2>&1",
    output: `${lines(30, (n) => `   Compiling ${name(n, "-")} v1.${n}.0`)}running 121 tests\n${lines(120, (n) => `test error::${name(n)} ... ok`)}\
test io::reads ... FAILED\n\nthread 'io::reads' panicked at src/io.rs:9:5:\n  left: 1\n right: 2\n\ntest result: FAILED. 120 passed; 1 failed\n`,
    facts: ["io::reads ... FAILED", "src/io.rs:9:5", "left: 1", "right: 2", "120 passed; 1 failed"],
  },
  "rustc warnings": {
    command: "make",
    output: `${lines(60, (n) => rustWarning(WORDS[n % 11] + n))}${lines(6, rustError)}`,
    facts: ["unused variable: `rest`", "src/amber0.rs:4:9", "src/ember59.rs:4:9", "found `fjord_amber_amber`", "src/a.rs:6:5"],
  },
  "boxed warnings": {
    command: "npm run lint",
    output: lines(30, (n) => `  ! lint(no-var): Use let.\n    ,-[src/a.js:${n + 10}:1]\n ${n + 10} | var ${name(n)} = 1\n    : ^^^\n    \`----\n  help: Replace it.\n`),
    facts: ["Use let.", "help: Replace it.", "src/a.js:10:1", "src/a.js:39:1"],
  },
  "coloured test runner": {
    command: "npm test",
    output: `${lines(150, (n) => `  \x1b[32m✓\x1b[39m reports an error for ${name(n, " ")}`)}  \x1b[31m✕\x1b[39m adds\n\nTypeError: x is not a function
    at add (src/add.js:3:9)\n${lines(9, (n) => `    at run (/p/node_modules/runner/lib/${name(n)}.js:${n}:1)`)}\n✔ 150 tests completed\nTests: 1 failed\n`,
    facts: ["✕ adds", "TypeError: x is not a function", "src/add.js:3:9", "150 tests completed"],
  },
  pytest: {
    command: "./check",
    output: `=== test session starts ===\n${lines(90, (n) => `t/a.py::test_${name(n)} PASSED [ ${n}%]`)}t/a.py::test_old SKIPPED (no db) [ 99%]
Traceback (most recent call last):\n  File "app.py", line 3, in main\n    go()
${lines(8, (n) => `  File "/v/site-packages/lib/${name(n)}.py", line ${n}, in step\n    return following()`)}KeyError: 'port'\n=== 90 passed ===\n`,
    facts: ["test_old SKIPPED (no db)", 'File "app.py", line 3', "heron_amber_amber.py", "KeyError: 'port'", "90 passed"],
  },
  "go test": {
    command: "make check",
    output: `${lines(80, (n) => `=== RUN   Test${name(n)}\n--- PASS: Test${name(n)} (0.00s)`)}=== RUN   TestSum\n    sum_test.go:8: got 3, want 4\n--- FAIL: TestSum (0.00s)\nFAIL\n`,
    facts: ["=== RUN   TestSum", "sum_test.go:8: got 3, want 4", "--- FAIL: TestSum"],
  },
  tap: {
    command: "node --test",
    output: `TAP version 13\n${lines(60, (n) => `# Subtest: ${name(n)}\nok ${n + 1} - ${name(n)}\n  ---\n  duration_ms: 0.${n}\n  ...`)}ok 61 - later # SKIP\nnot ok 62 - last\n# fail 1\n`,
    facts: ["later # SKIP", "not ok 62 - last", "# fail 1"],
  },
  "progress bar": {
    command: "python convert.py",
    output: `${lines(200, (n) => (n === 50 ? "cannot open b.png" : `converting ${n}/200 [${"#".repeat(n / 10)}]`)).replaceAll("\n", "\r")}\nwrote 199 files\n`,
    facts: ["cannot open b.png", "converting 199/200", "wrote 199 files"],
  },
  "type checker": {
    command: "npx tsc",
    output: lines(50, (n) => `src/a.ts(${n + 1},3): error TS7006: Parameter 'x' implicitly has an 'any' type.`),
    facts: ["TS7006", "src/a.ts(1,3)", "src/a.ts(27,3)", "src/a.ts(50,3)"],
  },
  maven: {
    command: "./ci",
    output: `[INFO] Scanning for projects...\n${lines(40, (n) => `[INFO] Running a.${name(n)}\n[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 1 s`)}\
[INFO] Running a.Sum\n[ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 0, Time elapsed: 1 s\n[INFO] BUILD FAILURE\n`,
    facts: ["Running a.Sum", "Failures: 1", "BUILD FAILURE"],
  },
  listing: {
    command: "find . -type f",
    output: `${lines(120, (n) => `./packages/server/source/${WORDS[Math.floor(n / 30)]}/${name(n)}.ts`)}./docs/说明 书.md\n`,
    facts: ["./packages/server/source/birch/", `${name(45)}.ts`, "./docs/说明 书.md"],
  },
  search: {
    command: "rg -n open",
    output: lines(90, (n) => `packages/server/source/${WORDS[Math.floor(n / 30)]}.ts:${n + 1}:  open(${n % 30 ? "file" : name(n)});`),
    facts: ["packages/server/source/cedar.ts", `61:  open(${name(60)});`, ",89,90:  open(file);"],
  },
  history: {
    command: "git log",
    output: lines(40, (n) => `commit ${`${n}`.padEnd(40, "abc")}\nAuthor: Test <test@example.invalid>\nDate:   Sun Mar 1 10:00:00 2026 +0000\n\n    Add ${name(n)}\n\n    Because ${n}.\n`),
    facts: ["0abcabca Mar 1 2026 Test: Add amber_amber_amber", "Because 0.", `39abcabc Add ${name(39)}`],
  },
};
